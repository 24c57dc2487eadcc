"""Guess General MIDI sounds from MusicXML sound ids and from instrument names."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache

from stavemill.formats.notation.written import Sound
from stavemill.score import DRUMS

# The first rule that fits wins. A rule is patterns joined by " & ", each of which must match a whole word
# or phrase somewhere in the name. A sound id such as wind.reed.saxophone.alto is read as words too.
_SAX = r"sax\w*(?<!horn)|sassofon\w"
_GUITAR = r"guitar\w*|gitarren?|chitarra|gtr"
_ELECTRIC = r"electri\w+|eletric\w|elec|el|e"
_VOICE_RULE = (
    r"voices?|vocals?|voix|vo[cz][ei]?s?|\w*stimmen?|gesang|canto|chant|choir|chorus|cho?r|coro|choeur"
    r"|sopran\w*|mezzo|alt|altos?|contralto|\w*tenor\w*|bar[iy]ton\w*|bass|basso|basses?",
    52,
)
_PROGRAM_RULES: tuple[tuple[str, int], ...] = (
    (r"timpan[io]|timp|pauken?|kettle ?drums?", 47), (r"steel ?(drums?|pans?)", 114), ("taiko", 116),
    ("rototoms?|melodic toms?", 117), (r"glockenspiel|glock|campanelli|crotales|orchestral? bells", 9),
    (r"vibra(ph|f)on\w?|vibes|metallophone", 11), (r"\w*marimba", 12), (r"x[iy]lo(ph|f)on\w?", 13),
    (r"tubular|(?<!wind )chimes|campane|carillon", 14), ("hand ?bells?", 112), ("dulcimer|cimbalom", 15),
    ("kalimba|mbira", 108), ("music box", 10), ("celest[ae]", 8),
    (r"drum\w*|(?<!pitched )percus\w+(?! organ)(?<!percussive)|perc|batt?eri[ae]|schlagzeug|snare|cymbals?"
     r"|tambourine|triangle|congas?|bongos?|cowbell|hi ?hat|claves|castanets|maracas?|tam ?tam|wood ?blocks?"
     r"|timbales|cajon|caixa|surdo|gran cassa|piatti|becken|\w*trommel|^(metal|wood|rattle)", DRUMS),
    (r"english horn|cor anglais|corno inglese?|englisch ?horn", 69),
    (r"basset|bassett?horn|clarinet\w*|klarinett?en?|clarone|cl|chalumeau", 71),
    (rf"{_SAX} & sopran\w*|sop", 64), (rf"{_SAX} & bar\w*|bass|contrabass", 67), (rf"{_SAX} & ten\w*", 66),
    (r"sopran\w?sax\w*", 64), (r"bariton\w?sax\w*", 67), (r"tenorsax\w*", 66), (rf"{_SAX}|alto?sax\w*", 65),
    (r"\w*bassoons?|\w*fagot\w*|bassons?|bsn|dulcian", 70), (r"obo[ei]\w*|hautbois|ob|heckelphone|shawm", 68),
    (r"recorders?|\w*blockflote|flauto dolce|flauta doce|flute a bec", 74), (r"pan ?(flute|pipes?)", 75),
    ("shakuhachi", 77), ("whistle|flageolet", 78), ("ocarina|theremin", 79), (r"bag ?pipes?|dudelsack", 109),
    ("sheh?nai", 111), ("harmonica|melodica|mundharmonika", 22),
    (r"trombon\w+|\w*posaunen?|sackbutt?|tbn", 57),
    (r"trumpets?|trompet\w+|tromb[ae]|cornett?\w*|flue?gel ?horn|bugle|tpt", 56),
    (r"tubas?|euphonium|eufonio|bombardino|sousaphone|helicon|ophicleide|cimbasso", 58),
    (r"\w*horns?|horner|corn[io]|cors?|trompas?|mellophone|hn", 60),
    ("piccolo(?! viol)|ottavino|flautim|fife", 72), (r"flutes?|flaut[aio]s?|\w*floten?|fl", 73),
    ("brass & synth", 62), ("brass", 61),
    ("fretless", 35), ("slap & bass", 36), (r"synth\w* & bass", 38), ("acoustic & bass", 32),
    (rf"bass|baixo|bajo|basse & {_GUITAR}|{_ELECTRIC}|pluck", 33),
    (r"contrabass\w*|kontrabass\w*|contrebasses?|contraba(ix|j)o"
     r"|(double|string|upright) ?bass\w*|violone|cb", 43),
    (rf"{_GUITAR} & distort\w+", 30), (rf"{_GUITAR} & overdrive\w?", 29), (rf"{_GUITAR} & jazz", 26),
    (rf"{_GUITAR} & {_ELECTRIC}", 27), (rf"{_GUITAR} & nylon|classical", 24),
    (rf"{_GUITAR} & steel|acoustic", 25),
    ("banjo", 105), ("sitar", 104), ("shamisen", 106), ("koto", 107), ("harps?|harfe|harpe|h?arpa", 46),
    (rf"{_GUITAR}|violao|ukulele|mandol\w+|lute|laute|theorbo|cavaquinho|bouzouki|oud|^pluck", 24),
    (r"\w*cell[io]s?|violonc\w+|violonchelo|vc|vlc|gamba", 42), (r"viol[ae]s?|bratschen?|vla|viols?", 41),
    (r"violin\w*|violons?|geigen?|vln?|vn", 40), ("fiddle|erhu", 110),
    (r"strings & synth\w*", 50), ("pizzicato", 45), ("strings|streicher|archi|cordes|orchestra", 48),
    (r"harpsichord|\w*cembalo|clavecin|virginal|spinet", 6), ("clavinet|clavichord", 7),
    ("bandoneon", 23), (r"acc?ord[ei]on|akkordeon|concertina|fisarmonica|sanfona", 21),
    ("hammond|drawbar", 16), ("organ & percussive", 17), ("organ & rotary|rock", 18),
    ("harmonium", 20), ("organ & reed", 20), (r"organo?|orgel|orgue|orgao", 19),
    (f"piano & {_ELECTRIC}", 4), ("rhodes|wurlitzer", 4), ("honky", 3),
    (r"\w*piano\w*|\w*klavier|pno|pf|keyboards?|keys", 0),
    _VOICE_RULE,
    ("pad", 88), (r"synth\w* & effects?", 96), ("saw(tooth)?", 81), (r"synth\w*", 80),
)  # fmt: skip

_DRUM_KEY_RULES: tuple[tuple[str, int], ...] = (
    (r"bass ?drum|kick|gran cassa|grosse (trommel|caisse)|bumbo|surdo", 36), ("side stick|rim", 37),
    (r"snare|side drum|caixa|kleine trommel", 38), ("claps?", 39), ("hi ?hat & open", 46),
    ("hi ?hat & pedal|foot", 44), ("hi ?hat", 42), ("floor", 41), ("toms? & high|hi", 50),
    ("toms? & low", 45),
    ("toms?", 47), ("ride", 51), ("chinese|china|tam ?tam|gong", 52), ("splash", 55),
    ("crash|cymbals?|piatti|becken", 49), ("tambourine|pandeiro", 54), ("cow ?bell", 56), ("bongos?", 60),
    ("congas?", 63), ("timbales?", 65), ("agogo", 67), ("cabasa", 69), ("maracas?|shaker", 70),
    ("guiro", 73), ("claves", 75), ("(wood|temple) ?blocks?|castanets", 76), ("cuica", 79), ("triangle", 81),
)  # fmt: skip

# The usual drum kit, by the pitch that a treble clef would give each line and space.
_KIT_KEY_OF_PITCH = {
    62: 44,
    64: 35,
    65: 36,
    67: 41,
    69: 43,
    71: 45,
    72: 38,
    74: 47,
    76: 50,
    77: 51,
    79: 42,
    81: 49,
}
_SNARE = 38

_SUNG = (52, 53, 54)
_BOWED = (40, 41, 42, 43, 44, 48, 49, 110)
# For each way of playing, what it makes of the programs that it concerns. 32 is a plucked double bass.
_TECHNIQUES = {
    "pizzicato": dict.fromkeys(_BOWED, 45) | {32: 32},
    "arco": {program: program for program in _BOWED} | {32: 43},
    "natural": {program: program for program in (*_BOWED, 56)},
    "tremolo": dict.fromkeys(_BOWED, 44),
    "mute": {56: 59, 59: 59},
    "open": {56: 56, 59: 56},
}


@lru_cache(maxsize=1024)
def _first_fit(rules: tuple[tuple[str, int], ...], name: str) -> int | None:
    plain = unicodedata.normalize("NFKD", name.casefold()).encode("ascii", "ignore").decode()
    words = " ".join(re.findall("[a-z]+", plain))
    for rule, value in rules if words else ():
        if all(re.search(rf"\b(?:{pattern})\b", words) for pattern in rule.split(" & ")):
            return value
    return None


def _guess(rules: tuple[tuple[str, int], ...], names: tuple[str, ...]) -> int | None:
    return next((value for name in names if (value := _first_fit(rules, name[:100])) is not None), None)


def guess_sound(*names: str) -> Sound | None:
    """The sound of the first name or sound id that is known."""
    program = _guess(_PROGRAM_RULES, names)
    if program is None:
        return None
    return Sound(0, True) if program == DRUMS else Sound(program)


def sound_or_piano(warnings: set[str], *names: str) -> Sound:
    """The sound of an instrument that has no program."""
    sound = guess_sound(*names)
    warnings.add("guessed_program" if sound else "unknown_instrument")
    return sound or Sound()


def played_with(sound: Sound, technique: str) -> Sound | None:
    """The sound of an instrument that is played this way, or None if that does not concern it."""
    program = _TECHNIQUES.get(technique, {}).get(sound.program)
    return None if program is None or sound.is_drum else Sound(program)


def sung_sound(
    sound: Sound, sound_id: str, names: Sequence[str], has_lyrics: Callable[[], bool], warnings: set[str]
) -> Sound | None:
    """A voice, if the part is sung. Authors often choose an oboe or the like to play a singer's notes."""
    if sound.is_drum:
        return None
    voice = sound if sound.program in _SUNG else Sound(_SUNG[0])
    if sound_id:
        return voice if sound_id.startswith("voice.") and "percussion" not in sound_id else None
    # A name alone is too little: a "Bass" or an "Alto" need not sing.
    may_sing = sound != voice and _guess((_VOICE_RULE,), tuple(names))
    if may_sing and has_lyrics() and guess_sound(*names) == Sound(_SUNG[0]):
        warnings.add("guessed_voice")
        return voice
    return None


def guess_drum_key(*names: str) -> int | None:
    return _guess(_DRUM_KEY_RULES, names)


def kit_key(displayed_pitch: int) -> int:
    return _KIT_KEY_OF_PITCH.get(displayed_pitch, _SNARE)
