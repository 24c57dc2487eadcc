import subprocess
import sys

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from stavemill.dataset.arrow_arrays import table_of

VALUES = {
    pa.string(): st.text(),
    pa.binary(): st.binary(),
    pa.bool_(): st.booleans(),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats(allow_nan=False),
    pa.list_(pa.string()): st.lists(st.text(), max_size=3),
}
SCHEMA = pa.schema({str(kind): kind for kind in VALUES})
ROW = st.fixed_dictionaries({}, optional={str(kind): st.none() | values for kind, values in VALUES.items()})


@given(st.lists(ROW, max_size=10))
def test_the_table_is_the_one_that_pyarrow_makes(rows):
    table = table_of(rows, SCHEMA)
    table.validate(full=True)
    assert table.equals(pa.Table.from_pylist(rows, SCHEMA))


def test_a_build_does_not_import_pandas(tmp_path):
    (tmp_path / "a.abc").write_text("X:1\nL:1/8\nK:C\nCEGc BAGF|E2DC D3E|FAce dcBA|]\n")
    program = (
        "import sys; from stavemill.pipeline import BuildSettings, build\n"
        "build(BuildSettings('a.abc', workers=0)); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0
