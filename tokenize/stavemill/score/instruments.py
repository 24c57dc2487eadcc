"""Instrument names and their General MIDI programs."""

import numpy as np

DRUMS = 128
"""A note's *sound* is its program, or this value for a drum kit."""

# Each name's programs. The first is used when a score is written.
_PAPER_SOUNDS: dict[str, tuple[int, ...]] = {
    "piano": (0, 1, 2, 3), "electric-piano": (4, 5), "harpsichord": (6,), "clavinet": (7,),
    "celesta": (8,), "glockenspiel": (9,), "music-box": (10,), "vibraphone": (11,), "marimba": (12,),
    "xylophone": (13,), "tubular-bells": (14,), "dulcimer": (15,), "organ": (16, 17, 18, 20),
    "church-organ": (19,), "accordion": (21,), "harmonica": (22,), "bandoneon": (23,),
    "nylon-string-guitar": (24,), "steel-string-guitar": (25,), "electric-guitar": (*range(26, 32),),
    "bass": (32,), "electric-bass": (33, 34, 35), "slap-bass": (36, 37), "synth-bass": (38, 39),
    "violin": (40, 110), "viola": (41,), "cello": (42,), "contrabass": (43,), "harp": (46,),
    "timpani": (47,), "strings": (48, 44, 45, 49), "synth-strings": (50, 51), "voices": (52, 53, 54),
    "orchestra-hit": (55,), "trumpet": (56, 59), "trombone": (57,), "tuba": (58,), "horn": (60,),
    "brasses": (61,), "synth-brasses": (62, 63), "soprano-saxophone": (64,), "alto-saxophone": (65,),
    "tenor-saxophone": (66,), "baritone-saxophone": (67,), "oboe": (68,), "english-horn": (69,),
    "bassoon": (70,), "clarinet": (71,), "piccolo": (72,), "flute": (73,), "recorder": (74,),
    "pan-flute": (75,), "ocarina": (79,), "lead": (*range(80, 88),), "pad": (*range(88, 96),),
    "sitar": (104,), "banjo": (105,), "shamisen": (106,), "koto": (107,), "kalimba": (108,),
    "bag-pipe": (109,), "shehnai": (111,), "melodic-tom": (117,), "synth-drums": (118, 119),
}  # fmt: skip
_OTHER_SOUNDS: dict[str, tuple[int, ...]] = {
    "blown-bottle": (76,), "shakuhachi": (77,), "whistle": (78,), "synth-effects": (*range(96, 104),),
    "tinkle-bell": (112,), "agogo": (113,), "steel-drums": (114,), "woodblock": (115,), "taiko": (116,),
    "sound-effects": (*range(120, 128),), "drums": (DRUMS,),
}  # fmt: skip
_SOUNDS = _PAPER_SOUNDS | _OTHER_SOUNDS

_DRUM_NAMES = (
    "Acoustic Bass Drum", "Bass Drum 1", "Side Stick", "Acoustic Snare", "Hand Clap", "Electric Snare",
    "Low Floor Tom", "Closed Hi-Hat", "High Floor Tom", "Pedal Hi-Hat", "Low Tom", "Open Hi-Hat", "Low-Mid Tom",
    "Hi-Mid Tom", "Crash Cymbal 1", "High Tom", "Ride Cymbal 1", "Chinese Cymbal", "Ride Bell", "Tambourine",
    "Splash Cymbal", "Cowbell", "Crash Cymbal 2", "Vibraslap", "Ride Cymbal 2", "Hi Bongo", "Low Bongo",
    "Mute Hi Conga", "Open Hi Conga", "Low Conga", "High Timbale", "Low Timbale", "High Agogo", "Low Agogo",
    "Cabasa", "Maracas", "Short Whistle", "Long Whistle", "Short Guiro", "Long Guiro", "Claves", "Hi Wood Block",
    "Low Wood Block", "Mute Cuica", "Open Cuica", "Mute Triangle", "Open Triangle",
)  # fmt: skip
DRUM_NAMES = dict(enumerate(_DRUM_NAMES, 35))
"""General MIDI's name for each percussion key."""

PAPER_INSTRUMENTS = tuple(_PAPER_SOUNDS)
"""The instruments of the `paper` encoding."""
INSTRUMENTS = tuple(_SOUNDS)
"""The paper's 64 names, then names for the remaining programs and the drum kit."""

SOUND_OF_INSTRUMENT = np.array([sounds[0] for sounds in _SOUNDS.values()])
INSTRUMENT_OF_SOUND = np.empty(DRUMS + 1, np.int64)
for _index, _sounds in enumerate(_SOUNDS.values()):
    INSTRUMENT_OF_SOUND[list(_sounds)] = _index

_EVERYDAY_NAMES = {
    "guitar": "steel-string-guitar", "acoustic guitar": "steel-string-guitar", "bass guitar": "electric-bass",
    "classical guitar": "nylon-string-guitar", "acoustic bass": "bass", "double bass": "contrabass",
    "sax": "alto-saxophone", "saxophone": "alto-saxophone", "alto sax": "alto-saxophone",
    "tenor sax": "tenor-saxophone", "fiddle": "violin", "french horn": "horn", "brass": "brasses",
    "voice": "voices", "choir": "voices", "drum kit": "drums",
}  # fmt: skip


def canonical_instrument(typed: str) -> str:
    """Our name for what musicians call by another. Any other text comes back as it is."""
    return _EVERYDAY_NAMES.get(typed.casefold().replace("-", " "), typed)
