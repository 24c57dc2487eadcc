"""Name pitches to suit the key, and place drums on a staff."""

from functools import cache

import numpy as np

from stavemill.formats.engraving.quantise import Ints
from stavemill.score import Key, Score
from stavemill.score.scales import signatures

_STEPS_BY_FIFTHS = "FCGDAEB"
_ACCIDENTALS = {-2: "flat-flat", -1: "flat", 0: "natural", 1: "sharp", 2: "double-sharp"}
# The usual places on a drum-set staff.
_DRUM_PLACES = {
    35: "E4", 36: "F4", 37: "C5", 38: "C5", 39: "C5", 40: "C5", 41: "G4", 42: "G5", 43: "A4", 44: "D4",
    45: "B4", 46: "G5", 47: "D5", 48: "E5", 49: "A5", 50: "F5", 51: "F5", 52: "B5", 53: "F5", 55: "B5",
    57: "B5", 59: "D5", 54: "B5", 56: "E5", 69: "B5", 70: "B5", 82: "B5",
}  # fmt: skip
_DRUM_HEADS = dict.fromkeys((37, 39, 42, 44, 49, 51, 52, 55, 57, 59), "x") | {46: "circle-x"}
_DRUM_HEADS |= dict.fromkeys((53, 69, 70, 82), "diamond") | dict.fromkeys((54, 56), "triangle")
_OTHER_PLACES = ("E4", "G4", "B4", "D5", "F5")


def bar_keys(score: Score, starts: Ints) -> list[Key]:
    """The signature to write in each bar, with no more than seven signs."""
    keys = [
        key if abs(key.fifths) <= 7 else key._replace(fifths=(key.fifths + 5) % 12 - 5)
        for key in signatures(score)
    ]
    in_force = np.maximum(np.searchsorted([key.tick for key in keys], starts, "right") - 1, 0)
    return [keys[index] for index in in_force.tolist()]


def spell(pitch: Ints, fifths: Ints, is_minor: Ints) -> Ints:
    """Each pitch's place on the line of fifths, where C is 0: the one of twelve places around the key."""
    # From the flat third to the sharp fifth; a minor key needs one more sharp for its raised fourth.
    flattest = fifths - np.where(is_minor, 2, 3)
    return flattest + (7 * pitch - flattest) % 12


@cache
def pitch_element(pitch: int, place: int) -> str:
    alter, step = divmod(place + 1, 7)
    octave = (pitch - alter) // 12 - 1
    if octave < 0:  # MusicXML has no such octave, so the note is printed in the lowest and altered downwards
        alter, octave = alter + 12 * octave, 0
    altered = f"<alter>{alter}</alter>" if alter else ""
    return f"<pitch><step>{_STEPS_BY_FIFTHS[step]}</step>{altered}<octave>{octave}</octave></pitch>"


def accidentals(staff_bar: Ints, start: Ints, pitch: Ints, place: Ints, fifths: Ints) -> list[str]:
    """Each note's accidental element: empty where the key or an earlier note in the bar already says it."""
    alter, step = np.divmod(place + 1, 7)
    line = staff_bar * 256 + (pitch - alter + 12)
    order = np.lexsort((start, line))
    expected = (fifths + 6 - step) // 7
    same_line = line[order[1:]] == line[order[:-1]]
    expected[order[1:][same_line]] = alter[order[:-1][same_line]]
    elements = [""] * len(pitch)
    for note in np.flatnonzero(alter != expected).tolist():
        elements[note] = f"<accidental>{_ACCIDENTALS[int(alter[note])]}</accidental>"
    return elements


@cache
def drum_elements(key: int) -> tuple[str, str]:
    """The unpitched element of a General MIDI drum, and its stem and notehead."""
    place = _DRUM_PLACES.get(key) or _OTHER_PLACES[key % len(_OTHER_PLACES)]
    head = _DRUM_HEADS.get(key, "" if key in _DRUM_PLACES else "triangle")
    return (
        f"<unpitched><display-step>{place[0]}</display-step>"
        f"<display-octave>{place[1]}</display-octave></unpitched>",
        "<stem>up</stem>" + (f"<notehead>{head}</notehead>" if head else ""),
    )
