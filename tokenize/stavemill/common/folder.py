"""A folder on this machine or at an fsspec URL, behind the few operations that a dataset needs."""

from __future__ import annotations

import hashlib
import io
import os
import shutil
import stat
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, BinaryIO, NamedTuple

from stavemill.common import StavemillError, atomic_write, require_extra

if TYPE_CHECKING:
    import pyarrow as pa

Content = bytes | IO[bytes]
"""An open file is copied from its start, and then closed."""

# What fsspec's file systems call the properties that change with a file.
_STAMP_FIELDS = ("size", "ETag", "etag", "md5Hash", "LastModified", "last_modified", "mtime", "created")


class Survey(NamedTuple):
    """A recursive listing of a folder, sorted by relative path."""

    stamps: dict[str, str]
    """Each file's stamp: see `Folder.stamp`."""
    passed_over: dict[str, str]
    """For each entry that is not listed or not entered, the reason."""


SKIPPED = "skipped"


class Folder:
    """Files are named by POSIX paths relative to the folder. Only a URL needs fsspec."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.given = os.fspath(path)
        text = self.given.removeprefix("file://")
        self.is_local = "://" not in text
        self._is_http = text.startswith(("http://", "https://"))
        self.root = _absolute(text) if self.is_local else text.rstrip("/")

    def __str__(self) -> str:
        return self.given

    def is_same(self, other: Folder) -> bool:
        if self.is_local and other.is_local:
            return os.path.realpath(self.root) == os.path.realpath(other.root)
        return self.root == other.root

    def location(self, name: str = "") -> str:
        """The absolute path or the URL of a file."""
        return f"{self.root}/{name}" if name else self.root

    def remote(self, name: str = "") -> tuple[Any, str]:
        """The fsspec file system, and the file's path in it."""
        import fsspec

        if self.is_local:  # Parsed as a URL, a path with :: in it would be taken for a chain of them.
            return fsspec.filesystem("file"), self.location(name)
        if self.root.startswith(("s3://", "s3a://")):
            require_extra("s3fs", "s3")
        try:
            fs, root = fsspec.url_to_fs(self.root)
        except (ImportError, ValueError) as error:
            raise StavemillError(f"Cannot open {self}: {error}") from error
        # Other processes write here too, so a remembered listing would be wrong.
        fs.invalidate_cache()
        return fs, f"{root}/{name}" if name else root

    @contextmanager
    def _remote_errors(self) -> Iterator[None]:
        """Turn a storage client's own login and connection errors into a `StavemillError`."""
        try:
            yield
        except FileNotFoundError as error:
            # fsspec reports every failure of a web server as a missing file. A bucket answers 403 for one that is.
            cause = error.__cause__
            if self._is_http and cause and getattr(cause, "status", None) not in (403, 404, 410):
                raise StavemillError(
                    f"Cannot reach {self}: {str(cause) or 'no answer'}. Check the URL, and that its server is running."
                ) from error
            raise
        except (OSError, StavemillError):
            raise
        except Exception as error:
            if self.is_local:
                raise
            raise StavemillError(
                f"Cannot reach {self}: {error}. Check the URL, the endpoint and your credentials."
            ) from error

    def kind(self, name: str = "") -> str | None:
        """Whether a name is a "file" or a "directory". None if it is neither."""
        if self.is_local:
            path = self.location(name)
            return "directory" if os.path.isdir(path) else "file" if os.path.isfile(path) else None
        fs, path = self.remote(name)
        try:
            with self._remote_errors():
                return fs.info(path)["type"]
        except FileNotFoundError:
            return None
        except PermissionError as error:
            raise StavemillError(f"{self} refuses access: {error}. Check your credentials.") from error

    def exists(self, name: str) -> bool:
        return self.kind(name) is not None

    def open(self, name: str) -> BinaryIO:
        if self.is_local:
            return open(self.location(name), "rb")
        fs, path = self.remote(name)
        with self._remote_errors():
            file = fs.open(path, "rb")
            # A server that ignores Range answers with the whole file, in which no seeking could be asked of it.
            if self._is_http and file.size != 0 and len(answer := fs.cat_file(path, start=0, end=1)) > 1:
                file.close()
                return io.BytesIO(answer)
        file.file_system = fs  # A zip's file system closes its archive once nothing refers to it.
        return file

    def read(self, name: str, start: int = 0, limit: int | None = None) -> bytes:
        """A file's bytes from `start`: all of them, or at most `limit`."""
        if not self.is_local and (limit is None or (start and not self._is_http)):
            # An open file reads ahead, which would fetch megabytes for each small range.
            fs, path = self.remote(name)
            with self._remote_errors():
                if limit is None:
                    return fs.cat_file(path)[start:]
                return fs.cat_file(path, start=start, end=start + limit) if limit else b""
        with self._remote_errors(), self.open(name) as file:
            size = max(file.seek(0, os.SEEK_END) - start, 0)
            file.seek(start)
            return file.read(size if limit is None else min(size, limit))

    def size(self, name: str) -> int:
        with self.open(name) as file:
            return file.seek(0, os.SEEK_END)

    def sha256(self, name: str) -> str:
        with self._remote_errors(), self.open(name) as file:
            return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]

    def table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        import pyarrow.parquet as pq

        with self.open(name) as file:
            return pq.ParquetFile(file, page_checksum_verification=True).read(columns, use_threads=False)

    def write(self, name: str, content: Content) -> None:
        """Write a file atomically."""
        self.write_all({name: content})

    def write_all(self, files: Mapping[str, Content]) -> None:
        """Write files, which appear in the order given. On a disk, none appears unless there is room for all."""
        with self._remote_errors(), ExitStack() as finishing:
            for name, content in reversed(list(files.items())):
                file = finishing.enter_context(self.writing(name))
                if isinstance(content, bytes):
                    file.write(content)
                else:
                    with content:
                        content.seek(0)
                        shutil.copyfileobj(content, file)
                file.flush()

    @contextmanager
    def writing(self, name: str) -> Iterator[BinaryIO]:
        """Yield a temporary file, which is renamed to `name` if the block succeeds."""
        if self.is_local:
            with atomic_write(Path(self.location(name))) as partial, partial.open("wb") as file:
                yield file
            return
        fs, path = self.remote(name)
        if "s3" not in fs.protocol:  # S3 has no folders, and would try to create the bucket.
            fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        upload = fs.open(path, "wb", autocommit=False)
        try:
            with upload:
                yield upload
        except BaseException:
            upload.discard()
            raise
        upload.commit()

    def remove(self, name: str) -> None:
        if self.is_local:
            Path(self.location(name)).unlink(missing_ok=True)
        else:
            fs, path = self.remote(name)
            fs.rm_file(path)

    def stamp(self, name: str = "") -> str:
        """A short text that changes whenever the file does."""
        if self.is_local:
            return _local_stamp(os.stat(self.location(name)))
        fs, path = self.remote(name)
        return _remote_stamp(fs.info(path))

    def stamps(self, under: str = "", skip: Callable[[str], bool] = lambda location: False) -> dict[str, str]:
        return self.survey(under, skip).stamps

    def survey(self, under: str = "", skip: Callable[[str], bool] = lambda location: False) -> Survey:
        """Everything below a subfolder. A folder whose location `skip` accepts is passed over as `SKIPPED`."""
        prefix, found = f"{under}/" if under else "", Survey({}, {})
        if not self.is_local:
            self._list_remote(under, prefix, skip, found)
        elif os.path.isdir(self.location(under)):
            _walk(self.location(under), prefix, skip, found)
        return Survey(dict(sorted(found.stamps.items())), dict(sorted(found.passed_over.items())))

    def _list_remote(self, under: str, prefix: str, skip: Callable[[str], bool], found: Survey) -> None:
        fs, top = self.remote(under)
        with self._remote_errors():
            listed = fs.find(top, detail=True)
        for path, info in listed.items():
            name = prefix + path.removeprefix(top).lstrip("/")
            parts = name.split("/")
            parents = ("/".join(parts[:end]) for end in range(prefix.count("/") + 1, len(parts)))
            if skipped := next((parent for parent in parents if skip(self.location(parent))), None):
                found.passed_over[skipped] = SKIPPED
            elif info["type"] == "file" and parts[-1]:
                found.stamps[name] = _remote_stamp(info)


def _absolute(path: str) -> str:
    """With forward slashes on Windows too, so that all locations split alike."""
    return os.path.abspath(os.path.expanduser(path)).replace(os.sep, "/")


def _local_stamp(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def _remote_stamp(info: Mapping[str, Any]) -> str:
    return hashlib.sha256(repr([str(info.get(field)) for field in _STAMP_FIELDS]).encode()).hexdigest()[:24]


def _walk(top: str, top_prefix: str, skip: Callable[[str], bool], found: Survey) -> None:
    """Visit each folder once. Symbolic links come last, so that a folder is listed under its real name."""
    waiting, entered = deque([(top, top_prefix)]), set()
    while waiting:
        folder, prefix = waiting.popleft()
        if (real := os.path.realpath(folder)) in entered:
            found.passed_over[prefix[:-1]] = "a second way into a folder"
            continue
        entered.add(real)
        try:
            with os.scandir(folder) as scan:
                entries = sorted(scan, key=lambda entry: entry.name)
        except PermissionError:
            if folder == top:
                raise
            found.passed_over[prefix[:-1]] = "no permission to open it"
            continue
        for entry in entries:
            name, location = prefix + entry.name, f"{folder}/{entry.name}"
            try:
                status = entry.stat()
            except OSError:  # A broken link is listed, so that reading it can give the reason.
                found.stamps[name] = ""
                continue
            if stat.S_ISREG(status.st_mode):
                found.stamps[name] = _local_stamp(status)
            elif not stat.S_ISDIR(status.st_mode):
                found.passed_over[name] = "a pipe or device"
            elif skip(location):
                found.passed_over[name] = SKIPPED
            elif entry.is_symlink():
                waiting.append((location, f"{name}/"))
            else:
                waiting.appendleft((location, f"{name}/"))
