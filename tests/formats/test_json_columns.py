import json

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from stavemill.formats.json_columns import print_objects


@given(st.lists(st.integers(0, 2**53)))
@example([0, 7, 9_999, 10_000, 10_001, 20_000, 99_999_999, 100_000_000, 100_000_001, 1_000_010_000])
def test_any_whole_numbers_are_printed_as_json(numbers):
    text = print_objects({"a": np.array(numbers, np.int64), "b": np.arange(len(numbers))})
    assert json.loads(b"[%s]" % text[:-1]) == [{"a": a, "b": b} for b, a in enumerate(numbers)]
