"""What a score's notes say: its chords, key, melody and beat. Names load on first use, since they need Numba."""

from typing import TYPE_CHECKING

from stavemill.common.exports import lazy_exports

if TYPE_CHECKING:
    from stavemill.analysis.beat import grid_fit as grid_fit
    from stavemill.analysis.harmony import find_bar_keys as find_bar_keys
    from stavemill.analysis.harmony import find_chords as find_chords
    from stavemill.analysis.harmony import find_key as find_key
    from stavemill.analysis.harmony import with_chords as with_chords
    from stavemill.analysis.melody import melody_track as melody_track
    from stavemill.analysis.naming import roman_numeral as roman_numeral

__all__, __getattr__ = lazy_exports(__name__)
