"""An archive builds as its folder does."""

import shutil
import tarfile
import zipfile

import pytest

from stavemill.common import StavemillError
from tests.pipeline.building.corpora import by_path, file_hashes, quick_build, save, tune


def pack(folder, to, kind):
    return shutil.make_archive(to / "scores", kind, folder.parent, folder.name)


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar"])
def test_an_archive_gives_the_same_dataset(shared_scores, reference, tmp_path, out, kind):
    archive = pack(shared_scores, tmp_path, kind)
    quick_build(archive, out, subset="genre")
    assert quick_build(archive, out).n_read == 40
    assert file_hashes(out) == file_hashes(reference)
    assert quick_build(shared_scores, out).n_read == 0
    assert not list(out.glob("build-state/archive-*"))


@pytest.mark.parametrize("kind", ["zip", "gztar", "xztar", "tar"])
@pytest.mark.parametrize("cut", ["middle", "member"])
def test_an_archive_that_is_cut_short_is_refused(shared_scores, tmp_path, out, kind, cut):
    archive = pack(shared_scores, tmp_path, kind)
    with open(archive, "r+b") as file:
        size = file.seek(0, 2) // 2 + 1
        if (kind, cut) == ("tar", "member"):
            with tarfile.open(archive) as whole:
                size = whole.getmembers()[20].offset
        file.truncate(size)
    with pytest.raises(StavemillError, match="cannot be unpacked"):
        quick_build(archive, out)


def test_links_in_a_tar_are_followed_only_within_it(tmp_path, out):
    with tarfile.open(tmp_path / "links.tar.gz", "w:gz") as archive:
        links = {"a/early.mid": "second.mid", "a/second.mid": "../real.mid", "loop.mid": "loop.mid"}
        for name, target in (links | {"outside.mid": str(save(tune(1), tmp_path / "x.mid"))}).items():
            link = tarfile.TarInfo(name)
            link.type, link.linkname = tarfile.SYMTYPE, target
            archive.addfile(link)
        archive.add(save(tune(2), tmp_path / "real.mid"), "real.mid")
    quick_build(tmp_path / "links.tar.gz", out)
    hashes = by_path(out, "sha256")
    assert hashes["a/early.mid"] == hashes["a/second.mid"] == hashes["real.mid"] is not None
    assert [by_path(out, "reason")[name] for name in ("loop.mid", "outside.mid")] == ["unreadable_file"] * 2


def test_a_damaged_pack_is_made_again(shared_scores, reference, tmp_path, out):
    archive = pack(shared_scores, tmp_path, "zip")
    quick_build(archive, out, subset="genre")
    (packed,) = out.glob("build-state/*.pack")
    packed.write_bytes(bytes(packed.stat().st_size))
    quick_build(archive, out)
    assert file_hashes(out) == file_hashes(reference)


def test_odd_members(tmp_path, out):
    data = [save(tune(seed), tmp_path / "made/x.mid").read_bytes() for seed in range(4)]
    archive = tmp_path / "odd.zip"
    with zipfile.ZipFile(archive, "w") as file:
        for name, content in zip(
            ["../up.mid", "win\\dows.mid", "__MACOSX/._a.mid", "bad.mid"], data, strict=True
        ):
            file.writestr(name, content)
    archive.write_bytes(archive.read_bytes().replace(data[3], data[3][::-1]))
    quick_build(archive, out)
    assert by_path(out, "reason") == {"up.mid": None, "win/dows.mid": None, "bad.mid": "unreadable_file"}
    assert not list(tmp_path.rglob("up.mid"))
