"""What printed words say about the order of play, dynamics, tempo and ways of playing."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from stavemill.formats.limits import MAX_PASSES, check_limit
from stavemill.formats.notation.dynamics import dynamic_named
from stavemill.formats.notation.written import (
    A_TEMPO,
    TEMPO_PRIMO,
    Change,
    Dynamic,
    Jump,
    Line,
    Ramp,
    Signs,
    Swell,
    WrittenPart,
    WrittenScore,
)

_LONGEST_INSTRUCTION = 60
_JUMP = re.compile(
    r"(?P<before>.*?)\b(?:(?P<capo>d ?c|da ?capo)|d ?s|dal? ?segno|dal s)"
    r"(?P<after>| ?(?:al|sin|fin|e poi|poi|senza|con|with|no |ma ).*| dal segno.*)"
)
# "Tacet on D.S." and "senza D.C." speak of a jump without ordering one.
_REMARK = re.compile(r"\b(on|after|before|for|in|at|no|not|senza|nel|dopo|la|le|au|beim?|nach|ohne|tacet)\b")
_WITH_REPEATS = re.compile(r"\b(con|with) (rep|rip)")
_TO_CODA = re.compile(r"(to|al|alla|a la|zur|da) ?(the )?coda( [0-9i]+)?|to")
_CODA = re.compile(r"coda( [0-9i]+)?")
_NUMBER_OR_RANGE = re.compile(r"(\d{1,9})(?:\.?\s*[-–]\s*(\d{1,9}))?")
_CHORD = r"\(?[A-G][#b♯♭]?(?: ?(?:maj|min|dim|aug|sus|add|alt)|[mM0-9#b♯♭+°øΔ])*\)?"
_CHORD_SYMBOLS = re.compile(rf"{_CHORD}(?:[ /,;|-]+{_CHORD})*")
_D_OVER_C = re.compile(r"\bd ?[^\w .]+ ?c(?!\.? al\b)")
_DYNAMIC_GLYPHS = str.maketrans("\ue520\ue521\ue522\ue523\ue524\ue525𝆏𝆐𝆑𝆌𝆍𝆎", "pmfrszpmfrsz")
_LETTER_WITH_WORD = re.compile(r"[pf] [^\W\d]{3}|(?:sub\.?|subito|più|sempre|molto|meno|poco) [pf]\b")
# A left-hand pizzicato is for one note.
_NOT_ASKED = re.compile(r"\b(?:senza|non|no|not|sans|ohne|without|l h|m g) (?!sord|sourd|mute|dämpf)\w+")
_DYING_AWAY = r"calando|morendo|smorz\w*"
_SWELLS = {
    r"cres|cresc|crescendo": Swell(1),
    rf"dim|dimin|diminuendo|decr|decres|decresc|decrescendo|perdendo\w*|{_DYING_AWAY}": Swell(-1),
}
# The factors are MuseScore's for a ritardando and an accelerando.
_RAMPS = {
    rf"rit|ritard\w*|riten\w*|rall|rallent\w*|allarg\w*|s?lentando|cédez|retenu|{_DYING_AWAY}": Ramp(0.75),
    r"accel|acceler\w*|stringendo|affrett\w*|pressez": Ramp(1.33),
}
_TEMPO_RETURNS = {
    r"tempo (?:i|1|i?mo|1mo|[1i][oº]|primo)|(?:1|1[oº]|1er|primo) (?:tempo|mouv\w*)": TEMPO_PRIMO,
    r"(?:a|in) tempo|^tempo$|au mouv\w*": A_TEMPO,
}
_TECHNIQUES = {
    r"pizz|pizzic\w*": "pizzicato",
    r"arco|col legno": "arco",
    r"^(?:ord|ordinario|nat|naturale?|norm|normale?)$": "natural",
    r"(?:senza|via|sans|ohne|no|without|remove) (?:sord|sourd|mute|dämpf)\w*|mutes? (?:off|out)|open|offen": "open",
    r"sord|sordin\w|sourdines?|mutes?|muted|dämpfer|gedämpft|harmon": "mute",
}


class Instruction(NamedTuple):
    """All that a piece of text asks for."""

    order: Jump | str | None = None
    """A jump, "fine", "to_coda", "coda" or "segno"."""
    dynamic: Dynamic | None = None
    swell: Swell | None = None
    ramp: Ramp | None = None
    tempo_return: str | None = None
    technique: str | None = None


NO_INSTRUCTION = Instruction()


def instruction_in(text: str, is_dynamic: bool = False) -> Instruction:
    """What `text` asks for. Outside a dynamic mark, a lone "p" may be a fingering or a page, and asks for nothing."""
    text = " ".join(text.split())
    return _instruction(text, is_dynamic) if 0 < len(text) <= _LONGEST_INSTRUCTION else NO_INSTRUCTION


def marked_dynamic(name: str, text: str, stated_velocity: int) -> Instruction:
    """What a dynamic mark asks for, given its name if it is a usual one, and any text such as "p dolce"."""
    instruction = instruction_in(f"{name} {text}", is_dynamic=True)
    dynamic = dynamic_named(name) or instruction.dynamic
    if stated_velocity:
        is_accent = dynamic and dynamic.attack != dynamic.level
        dynamic = Dynamic(stated_velocity, dynamic.level if dynamic and is_accent else stated_velocity)
    return instruction._replace(dynamic=dynamic)


@lru_cache(maxsize=4096)
def _instruction(text: str, is_dynamic: bool) -> Instruction:
    if _CHORD_SYMBOLS.fullmatch(text):
        return NO_INSTRUCTION
    spelled = _D_OVER_C.sub("chord", text.translate(_DYNAMIC_GLYPHS).lower())
    words = " ".join(re.findall(r"[^\W_]+", spelled))
    asked = _NOT_ASKED.sub("", words)
    names = [word for word in words.split() if len(word) > 1 or is_dynamic or _LETTER_WITH_WORD.match(text)]
    return Instruction(
        _order(text, words),
        next(filter(None, map(dynamic_named, names)), None),
        *(_first_found(rules, asked) for rules in (_SWELLS, _RAMPS, _TEMPO_RETURNS, _TECHNIQUES)),
    )


def _first_found(rules: dict[str, Any], words: str) -> Any:
    return next((value for pattern, value in rules.items() if re.search(rf"\b(?:{pattern})\b", words)), None)


def _order(text: str, words: str) -> Jump | str | None:
    if words in ("fine", "fin", "fim", "il fine"):
        return "fine"
    if _TO_CODA.fullmatch(words) and (words != "to" or "𝄌" in text):
        return "to_coda"
    if _CODA.fullmatch(words) or text.strip() == "𝄌":
        return "coda"
    if text.strip() == "𝄋":
        return "segno"
    match = _JUMP.fullmatch(words)
    if not match or _REMARK.search(match["before"]):
        return None
    after = match["after"]
    return Jump(
        segno=None if match["capo"] and "dal segno" not in after else "",
        until="coda" if "coda" in after or "𝄌" in text else "fine" if "fine" in after else "",
        with_repeats=bool(_WITH_REPEATS.search(after)),
        from_words=True,
    )


def add_expression(
    score: WrittenScore,
    part: WrittenPart,
    bar: int,
    offset: float,
    end: tuple[int, float] | None,
    instruction: Instruction,
) -> None:
    """Add all that an instruction asks for, but for the order of play. `end` is that of its line, if it has one."""
    if instruction.dynamic:
        part.dynamics.append(Change(bar, offset, instruction.dynamic))
    if instruction.swell:
        part.hairpins.append(Line(bar, offset, end, instruction.swell))
    if instruction.ramp:
        score.ramps.append(Line(bar, offset, end, instruction.ramp))
    if instruction.tempo_return:
        score.tempo_returns.append(Change(bar, offset, instruction.tempo_return))
    if instruction.technique:
        part.techniques.append(Change(bar, offset, instruction.technique))


def apply_meaning(signs: Signs, meaning: Jump | str) -> None:
    """Add what words say to a bar, without overriding what the file marks for playback."""
    if isinstance(meaning, Jump):
        if signs.jump is None:
            signs.jump = meaning
        elif not signs.jump.until:
            signs.jump = signs.jump._replace(until=meaning.until)
    elif meaning == "fine":
        signs.fine = True
    elif meaning == "to_coda":
        signs.to_coda = signs.to_coda or ""
    else:
        (signs.codas if meaning == "coda" else signs.segnos).add("")


@lru_cache(maxsize=64)
def pass_numbers(text: str) -> frozenset[int]:
    """The passes that a list such as "1, 2" or "1.-3." names."""
    numbers: set[int] = set()
    for first, last in set(_NUMBER_OR_RANGE.findall(text[:MAX_PASSES])):
        check_limit(max(int(first), int(last or 0)), MAX_PASSES, "passes through one repeat")
        numbers.update(range(int(first), int(last or first) + 1))
    return frozenset(numbers - {0})
