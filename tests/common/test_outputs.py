import os
import subprocess
import sys

import pytest

from stavemill.common import atomic_write
from stavemill.common.files import remove_stale_partials
from stavemill.common.outputs import ForeignFileError, Outputs, write_output


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


def test_our_own_file_is_replaced_until_someone_edits_it(out):
    file = write_output(out / "deep/a.mid", b"first")
    Outputs(out).write("deep/a.mid", b"second")
    assert file.read_bytes() == b"second" and os.listdir(file.parent) == ["a.mid"]
    file.write_bytes(b"edited")
    with pytest.raises(ForeignFileError, match=r"a\.mid exists.*--overwrite"):
        write_output(file, b"third")
    assert not Outputs(out, overwrite=True).remove("deep/a.mid")
    assert file.read_bytes() == b"edited" and os.listdir(file.parent) == ["a.mid"]
    write_output(file, b"third", overwrite=True)
    assert Outputs(out).remove("deep/a.mid") and not file.exists()


def test_a_users_copy_of_our_file_is_theirs(out):
    write_output(out / "a.mid", b"first")
    (out / "kept.mid").write_bytes(b"first")
    (out / "link.mid").symlink_to("a.mid")
    write_output(out / "kept.mid", b"first")
    for name in ("kept.mid", "link.mid"):
        with pytest.raises(ForeignFileError):
            Outputs(out).check("a.mid", "free.mid", name)


def test_a_folders_own_record_vouches_for_a_file(out):
    (out / "a.txt").write_bytes(b"")
    (out / "staged").write_bytes(b"new")
    empty = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"
    with pytest.raises(ForeignFileError):
        Outputs(out).move_in(out / "staged", "a.txt")
    Outputs(out, known={"a.txt": empty}).move_in(out / "staged", "a.txt")
    assert (out / "a.txt").read_bytes() == b"new" and Outputs(out).is_ours("a.txt")


def test_a_cache_that_cannot_be_written_stops_nothing(out):
    (out.parent / "cache").write_text("a file")
    assert write_output(out / "a.mid", b"first").read_bytes() == b"first"


def test_only_the_partial_files_of_dead_writers_are_removed(out):
    killed = (
        "import os, pathlib, sys; from stavemill.common import atomic_write\n"
        "with atomic_write(pathlib.Path(sys.argv[1])) as partial: partial.touch(); os._exit(1)"
    )
    with atomic_write(out / "live") as partial:
        partial.touch()
        subprocess.run([sys.executable, "-c", killed, out / "dead"])
        others = [".mine.partial", ".0123456789ab-00000000-99999999.partial"]
        for name in others:
            (out / name).touch()
        assert len(os.listdir(out)) == 4
        remove_stale_partials(out)
        assert set(os.listdir(out)) == {partial.name, *others}
