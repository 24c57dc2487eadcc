"""Moved to `stavemill.score`."""

from stavemill.score.bars import bar_edges, bar_meters, full_bar_ticks  # noqa: F401
from stavemill.score.ticks import at_resolution, exact_resolution  # noqa: F401
