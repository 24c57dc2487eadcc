"""A plan's parts: who plays, and how much, how high and how loud."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.constraints import CHORD_SIZE, Limits, too_many_parts
from stavemill.generate.planning.arrangement import Arrangement
from stavemill.generate.planning.drawing import Role, Sketchbook
from stavemill.generate.planning.options import ALL_PARTS, DENSITY_FACTORS, VOICES, Voice
from stavemill.inputs.plan import SOME_NOTES
from stavemill.score.instruments import INSTRUMENT_OF_SOUND, canonical_instrument
from stavemill.tokenize.state import NONE
from stavemill.tokenize.vocabulary import loosely

_CLASS_WIDTH = 2**0.5
"""A density's class reaches this factor to each side of its middle."""


def new_part(arrangement: Arrangement, sound: int, taken: Iterable[int]) -> int:
    """A part for a new player. If its program has no place left, it takes another program of its instrument."""
    encoding, used = arrangement.encoding, {*arrangement.playing, *taken}
    sounds = np.flatnonzero(INSTRUMENT_OF_SOUND[sound] == INSTRUMENT_OF_SOUND).tolist()
    parts = [
        each * encoding.parts_per_sound + place
        for each in (sound, *sounds)
        for place in range(encoding.parts_per_sound)
    ]
    # To an encoding that merges parts, an instrument is one part.
    is_full = encoding.parts_per_sound == 1 and not used.isdisjoint(parts)
    if is_full or used.issuperset(parts):
        raise too_many_parts(encoding, int(INSTRUMENT_OF_SOUND[sound]), len(used.intersection(parts)))
    return next(part for part in parts if part not in used)


def play_role(arrangement: Arrangement, part: int, role: Role, bars: Sequence[int]) -> None:
    """Have a part play in some bars as a role does, round and round."""
    chosen = np.arange(len(bars)) % len(role.cells)
    cells = role.cells[chosen]
    scaled = np.maximum(np.rint(cells["notes"] * arrangement.beats[bars] / role.beats[chosen]), 1)
    cells["notes"] = np.where(cells["notes"] == SOME_NOTES, SOME_NOTES, scaled)
    arrangement.cells(part)[bars] = cells


def sing(arrangement: Arrangement, part: int, voice: Voice) -> None:
    """Make a part one line of a choir. Voices must be added from the highest down."""
    arrangement.limits[part] = Limits(voice.lowest, voice.highest, 1)
    arrangement.voices[part] = voice.title
    arrangement.titles[part] = [voice.title, *(name for name, each in VOICES.items() if each == voice)]
    cells = arrangement.cells(part)
    cells["register"] = voice.register
    # A role may have been a whole choir's, with several notes at once.
    cells["notes"] = np.minimum(cells["notes"], np.ceil(1.5 * arrangement.beats))


def parts_named(name: str, titles: Mapping[int, Sequence[str]], option: str) -> list[int]:
    """The parts that have a name among their `titles`."""
    found = [part for part, its in titles.items() if name == ALL_PARTS or loosely(name) in map(loosely, its)]
    found = found or [part for part, its in titles.items() if canonical_instrument(name) in its]
    if not found:
        known = "; ".join(dict.fromkeys(title for its in titles.values() for title in its if title))
        raise StavemillError(
            f"No part that is being written is called {name!r}. For {option}, choose from: {known}."
        )
    return found


def density_class(notes_a_beat: float, usual: float) -> str:
    return (
        "low"
        if notes_a_beat < usual / _CLASS_WIDTH
        else "high"
        if notes_a_beat >= usual * _CLASS_WIDTH
        else "medium"
    )


def set_density(arrangement: Arrangement, part: int, density: str, sketchbook: Sketchbook) -> None:
    """Bring each of a part's new bars into a class, and keep which of them are the busier."""
    bars = [bar for bar in arrangement.new_bars if arrangement.playing[part]["notes"][bar]]
    if not bars:
        return
    (instrument,) = arrangement.encoding.instruments_of(np.array([part]))
    middle = DENSITY_FACTORS[density] * sketchbook.usual_density(instrument) * arrangement.beats[bars]
    rates = np.abs(arrangement.playing[part]["notes"][bars]) / arrangement.beats[bars]
    # Well inside the class, since the model may miss a count by a note or two.
    spread = (rates / rates.mean()).clip(_CLASS_WIDTH**-0.5, _CLASS_WIDTH**0.5)
    arrangement.playing[part]["notes"][bars] = np.maximum(np.rint(middle * spread), 1)


def keep_in_range(arrangement: Arrangement, part: int, limits: Limits) -> None:
    """Move a part's planned registers, all by one amount, until they lie well inside its limits."""
    registers = arrangement.playing[part]["register"][arrangement.new_bars.start : arrangement.new_bars.stop]
    is_known, margin = registers != NONE, min((limits.highest - limits.lowest) // 4, 4)
    lowest, highest = limits.lowest + margin, limits.highest - margin
    if is_known.any():
        mean = round(registers[is_known].mean())
        registers[is_known] = (registers[is_known] + min(max(mean, lowest), highest) - mean).clip(
            lowest, highest
        )


def play_last_chord(arrangement: Arrangement, part: int, limits: Limits) -> None:
    """In the closing bar a part plays up to the last chord, and then its share of that."""
    assert arrangement.last_chord is not None
    bar, counts = (
        int(arrangement.edges.searchsorted(arrangement.last_chord, "right")) - 1,
        arrangement.playing[part]["notes"],
    )
    if counts[bar] > 0:
        share_before = (arrangement.last_chord - arrangement.edges[bar]) / arrangement.barring.lengths[bar]
        n_held = 2 if arrangement.is_drum(part) else CHORD_SIZE if limits.at_once >= CHORD_SIZE else 1
        counts[bar] = min(
            round(share_before * counts[bar]) + min(n_held, limits.at_once), max(counts[bar], 1)
        )
