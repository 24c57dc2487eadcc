"""Labels from the names of folders and files, by a template such as {genre}/{composer}/{title}."""

import posixpath
import re
from collections.abc import Iterator, Sequence

import polars as pl

from stavemill.common import StavemillError
from stavemill.scraper.collection.cells import typed
from stavemill.scraper.collection.delimited import name_columns
from stavemill.scraper.collection.findings import Finding
from stavemill.scraper.collection.spreadsheet import HEADERS

_FIELD = re.compile(r"\{([^{}/]*)\}")
_EXAMPLE = "'{genre}/{composer}/{title}'"


class Template:
    """Its last part fits a file's name, less the suffix, and the others its folders. `*` fits any text.

    A field takes as little text as it can, and one that ends in a plus, such as {id+}, as much.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        fields = _FIELD.findall(text)
        self.columns = list(name_columns(fields, HEADERS))
        if not fields or len(self.columns) < len(fields) or re.search("[{}]", _FIELD.sub("", text)):
            raise StavemillError(f"--labels-from {text!r} needs different names in braces, as in {_EXAMPLE}.")
        if "path" in self.columns:
            raise StavemillError(f"--labels-from {text!r} cannot set the path. Write * to pass over a name.")
        plain = re.sub(r"/$", "/*", text.replace("\\", "/").removeprefix("./").lstrip("/"))
        plain = re.sub(r"(?<=[}*])\.[A-Za-z*]\w*$", "", re.sub(r"\*+", "*", plain))
        self.n_folders = plain.count("/")
        # Splitting leaves the fields at the odd places, and the text round them at the even ones.
        between = (re.escape(part).replace(r"\*", "[^/]*?") for part in _FIELD.split(plain)[::2])
        groups = ["([^/]+)" if field.endswith("+") else "([^/]+?)" for field in fields]
        pattern = "".join(text + group for text, group in zip(between, [*groups, ""], strict=True))
        self.pattern = re.compile(pattern, re.IGNORECASE)


def read_path_labels(
    template: Template, paths: Sequence[str], folder_name: str, wanted: Sequence[str]
) -> Finding:
    """A record for each `wanted` path that fits. `paths` are all those in a folder called `folder_name`."""
    rows, unmatched, guesses, unlabelled = [], [], [], set(wanted)
    for path, folders, stem in _split_paths(paths, folder_name, template.n_folders):
        if path not in unlabelled:
            continue
        kept, left_out = folders[: template.n_folders], folders[template.n_folders :]
        if found := template.pattern.fullmatch("/".join([*kept, stem])):
            rows.append((path, *found.groups()))
            if left_out:
                guesses.append(f"{path}: {template.text} has no place for the folder {'/'.join(left_out)}")
        else:
            unmatched.append(path)
    schema = dict.fromkeys(["path", *template.columns], pl.String)
    table = pl.DataFrame(rows, schema, orient="row")
    # An unclear cell is then reported under its file's path, where a sheet's would have its line.
    records = typed(table.with_columns(line="path"), "--labels-from", place="at").drop("line")
    return Finding(records, unmatched, guesses=guesses)


def _split_paths(
    paths: Sequence[str], folder_name: str, n_folders: int
) -> Iterator[tuple[str, list[str], str]]:
    """Each path with its folders and its stem.

    If no path is deep enough, the source's own name is the first folder. Folders that all the paths share
    are left out while there are too many.
    """
    if not paths:
        return
    shared = posixpath.commonpath([posixpath.dirname(path) for path in paths])
    depths = [path.count("/") for path in paths]
    n_spare = max(min(len(shared.split("/")) if shared else 0, min(depths) - n_folders), 0)
    above = [folder_name] if max(depths) < n_folders else []
    stems = [posixpath.splitext(path)[0] for path in paths]
    taken = set(stems)
    for path, stem in zip(paths, stems, strict=True):
        # Lakh and others number further files of one title: Help.mid, Help.1.mid.
        unnumbered = re.sub(r"\.[0-9]+$", "", stem)
        *folders, name = (unnumbered if unnumbered in taken else stem).split("/")
        yield path, [*above, *folders[n_spare:]], name
