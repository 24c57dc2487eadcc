import os
import subprocess
import sys

import pytest

MODULE = """
from stavemill.common.jit import jit

@jit
def double(number):
    return 2 * number

print(double(21), sum(double.stats.cache_hits.values()))
"""


@pytest.mark.parametrize(("has_user_cache", "second_run"), [(True, "42 1"), (False, "42 0")])
def test_a_loop_in_a_folder_that_cannot_be_written_is_cached_elsewhere_if_anywhere(
    tmp_path, has_user_cache, second_run
):
    # A file in a folder's place stops even root from writing there.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "loop.py").write_text(MODULE)
    cache = tmp_path / ("cache" if has_user_cache else "__pycache__")
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), "HOME": str(cache)}
    runs = [
        subprocess.check_output([sys.executable, tmp_path / "loop.py"], env=environment, text=True)
        for _ in range(2)
    ]
    assert runs[1].strip() == second_run
