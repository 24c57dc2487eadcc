import errno
from pathlib import Path

import numpy as np
import pytest

from stavemill.generate import Sample, save_samples
from tests.pipeline.building.corpora import tune


@pytest.mark.parametrize(
    ("n_fitting", "left"), [(0, []), (1, []), (3, ["sample-0001.mid", "sample-0001.record.json"])]
)
def test_a_full_disk_leaves_no_record_without_its_music(tmp_path, monkeypatch, n_fitting, left):
    write_bytes, room = Path.write_bytes, iter(range(n_fitting))

    def write_while_there_is_room(path, data):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", write_while_there_is_room)
    with pytest.raises(OSError, match="No space"):
        save_samples([Sample(tune(0), np.zeros(0), {})] * 2, tmp_path, ["midi"])
    assert sorted(file.name for file in tmp_path.iterdir()) == left
