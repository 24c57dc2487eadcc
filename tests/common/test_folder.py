import shutil

from stavemill.common.folder import Folder


def test_a_file_in_a_zip_outlives_the_call_that_opened_it(tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/weights").write_bytes(b"0123456789")
    folder = Folder(f"zip://run::{shutil.make_archive(tmp_path / 'packed', 'zip', tmp_path, 'run')}")
    assert (folder.read("weights", 0, 4), folder.size("weights")) == (b"0123", 10)
