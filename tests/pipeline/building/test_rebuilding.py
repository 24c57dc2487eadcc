"""Someone else's build from a manifest and their own copy of the scores."""

import json
import shutil

import pytest
from typer.testing import CliRunner

from stavemill.common import StavemillError
from stavemill.pipeline.cli import app
from tests.pipeline.building.corpora import by_path, file_hashes, piece, quick_build, save, tune


@pytest.fixture(scope="module")
def scores(shared_scores, tmp_path_factory):
    return shutil.copytree(shared_scores, tmp_path_factory.mktemp("publisher") / "scores")


@pytest.fixture(scope="module")
def published(scores):
    """A dataset with a history, so that a fresh build would split it otherwise, and its manifest alone."""
    original = scores.parent / "original"
    (scores / "broken.mxl").write_bytes(b"PK nonsense")
    save(piece([60, 62]), scores / "short.mid")
    shutil.copy(scores / "part0/tune000.mid", scores / "copy.mid")
    quick_build(scores / "part1", original, seed=7)
    quick_build(scores, original, encoding="paper", where="source = 'scores' AND path NOT LIKE '%tune01%'")
    manifest = scores.parent / "manifests/full.json"
    listing = json.loads((original / "manifests/full.json").read_text())["songs"]["path"]
    (manifest.parent / "subsets").mkdir(parents=True)
    shutil.copy(original / "manifests/full.json", manifest)
    shutil.copy(original / listing, manifest.parent / listing)
    return original, manifest


def test_other_names_and_no_metadata_give_the_same_bytes(published, scores, tmp_path, out):
    original, manifest = published
    own = save(tune(500), tmp_path / "own/extra.mid").parent
    for number, file in enumerate(scores.glob("*/*")):
        shutil.copy(file, own / f"{number}{file.suffix}")
    shutil.copy(scores / "short.mid", own)

    summary = quick_build(own, out, manifest=manifest)

    assert summary.comparison.is_same_manifest and summary.comparison.matches
    assert file_hashes(out) == file_hashes(original)
    assert by_path(out, "reason")["extra.mid"] == "not_in_manifest"


def test_missing_and_differing_scores_are_named_and_can_be_supplied(published, scores, tmp_path, out):
    original, manifest = published
    own = shutil.copytree(scores, tmp_path / "own")
    (own / "part1/tune005.mid").unlink()
    save(tune(500), own / "part0/tune008.mid")

    done = CliRunner().invoke(
        app, list(map(str, ("build", own, "--manifest", manifest, "--out", out, "--workers", 0)))
    )

    output = done.output
    assert done.exit_code == 1
    assert "missing): 1\n  part1/tune005.mid" in output and "differs): 1\n  part0/tune008.mid" in output
    assert len(file_hashes(original, "shards").keys() - file_hashes(out, "shards").keys()) in (1, 2)
    used = {path: split for path, split in by_path(out, "split").items() if split}
    assert len(used) == 60 and used.items() < by_path(original, "split").items()

    assert quick_build(scores, out, manifest=manifest).n_read == 2
    assert file_hashes(out) == file_hashes(original)


def test_refusals(published, scores, tmp_path, out, built):
    manifest = shutil.copytree(published[1].parent, tmp_path / "manifests") / "full.json"
    with pytest.raises(StavemillError, match=r"None of the manifest's scores is in .*others"):
        quick_build(save(tune(500), tmp_path / "others/a.mid").parent, out, manifest=manifest)
    with pytest.raises(StavemillError, match="other splits"):
        quick_build(scores, built, manifest=manifest)
    with pytest.raises(StavemillError, match="not a stavemill manifest"):
        quick_build(scores, out, manifest=scores / "metadata.csv")

    edited = manifest.with_name("edited.json")
    edited.write_text(json.dumps(json.loads(manifest.read_text()) | {"settings": {"seed": "7"}}))
    with pytest.raises(StavemillError, match=r"damaged: manifest\.settings must contain \['encoding'"):
        quick_build(scores, out, manifest=edited)

    (listing,) = manifest.parent.glob("subsets/*")
    listing.write_bytes(listing.read_bytes()[:-1])
    with pytest.raises(StavemillError, match="does not match its manifest"):
        quick_build(scores, out, manifest=manifest)
    listing.unlink()
    with pytest.raises(StavemillError, match=r"split list .* is missing"):
        quick_build(scores, out, manifest=manifest)
