import pytest

from stavemill.formats.notation.programs import guess_sound

PROGRAMS = {
    "keyboard.piano.grand": 0, "keyboard.piano.electric": 4, "keyboard.organ.percussive": 17,
    "keyboard.organ": 19, "pitched-percussion.marimba.bass": 12, "pitched-percussion.hammer-dulcimer": 15,
    "drum.timpani": 47, "metal.steel-drums": 114, "pluck.guitar.electric": 27,
    "pluck.guitar.nylon-string": 24, "pluck.bass": 33, "pluck.bass.acoustic": 32, "pluck.harp": 46,
    "strings.violin": 40, "strings.viola": 41, "strings.contrabass": 43, "strings.group": 48,
    "voice.bass": 52, "brass.trombone.bass": 57, "brass.trombone.contrabass": 57,
    "brass.trumpet.piccolo": 56, "brass.french-horn": 60, "brass.saxhorn": 60,
    "wind.flutes.flute.piccolo": 72, "wind.flutes.recorder.alto": 74, "wind.flutes.flute.bass": 73,
    "wind.reed.clarinet.bass": 71, "wind.reed.english-horn": 69, "wind.reed.contrabassoon": 70,
    "wind.reed.saxophone.baritone": 67, "wind.reed.saxophone.tenor": 66, "wind.reed.saxophone.alto": 65,
    "Violoncello": 42, "Violino I": 40, "Flöte 2": 73, "Klarinette in B": 71, "Corni in F": 60,
    "Horn in E": 60, "Bass Guitar": 33, "Double Bass": 43, "Bass": 52, "Tenor Sax.": 66, "Soprano": 52,
    "Pianoforte": 0, "Trompete": 56, "Harpsichord": 6, "Bassoon": 70, "Singstimme": 52, "Violão": 24,
}  # fmt: skip


@pytest.mark.parametrize(("name", "program"), PROGRAMS.items())
def test_program_of_name(name, program):
    assert guess_sound(name) == (program, False)


@pytest.mark.parametrize("name", ["drum.group.set", "Bass Drum", "metal.triangle", "Percussion", "Bateria"])
def test_drums(name):
    assert guess_sound(name) == (0, True)


def test_the_first_known_name_counts():
    assert guess_sound("", "Staff 1") is None
    assert guess_sound("Staff 1", "Oboe", "Flute") == (68, False)
