"""The most that a score may hold. Each limit is well above a full opera score."""

from collections.abc import Sequence

from stavemill.formats.errors import ScoreError
from stavemill.score import Meter

MAX_FILE_BYTES = 256 * 2**20
"""Of a file, and of the document inside a zip container."""
MAX_NOTES = 4_000_000
"""As played, with repeats unrolled."""
MAX_BARS = 100_000
"""As played."""
MAX_PART_BARS = 4_000_000
"""Written bars times parts."""
MAX_QUARTERS = 500_000
"""The length of the music: about 70 hours at 120 a minute."""
MAX_PARTS = 1_000
MAX_PASSES = 1_000
"""Through one repeated section."""
MAX_STAVES = 64
"""In one part."""
MAX_XML_TAGS = 20_000_000
"""Opening and closing tags, and attributes. With `MAX_FILE_BYTES` it bounds the parser's memory."""
MAX_XML_DEPTH = 64
MAX_ZIP_MEMBERS = 10_000


def check_limit(count: float, limit: int, unit: str) -> None:
    """Refuse a score that has more than `limit` of `unit`, such as "notes"."""
    if not count <= limit:
        raise ScoreError(
            "too_large",
            f"the score has more than {limit:,} {unit}, which is the limit. "
            "If the file is not damaged, split it into movements.",
        )


def check_bar_count(meters: Sequence[Meter], end_tick: int, resolution: int) -> None:
    """Refuse meters that would cut the music into more bars than a score may have."""
    stops = [*(meter.tick for meter in meters), end_tick]
    n_bars = sum(
        max(0, min(stop, end_tick) - meter.tick) * meter.denominator / (4 * resolution * meter.numerator)
        for meter, stop in zip([Meter(0, 4, 4), *meters], stops, strict=True)
    )
    check_limit(max(n_bars, len(meters)), MAX_BARS, "bars")
