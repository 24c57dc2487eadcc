"""What printed words say about the order of play."""

import re
from functools import lru_cache

from stavemill.formats.limits import MAX_PASSES, check_limit
from stavemill.formats.notation.written import Jump, Signs

_LONGEST_INSTRUCTION = 60
_JUMP = re.compile(
    r"(?P<before>.*?)\b(?:(?P<capo>d ?c|da capo)|d ?s|dal? segno|dal s)"
    r"(?P<after>| ?(?:al|sin|fin|e poi|poi|senza|con|with|no |ma ).*| dal segno.*)"
)
# "Tacet on D.S." and "senza D.C." speak of a jump without ordering one.
_REMARK = re.compile(r"\b(on|after|before|for|in|at|no|not|senza|nel|dopo|la|le|au|beim?|nach|ohne|tacet)\b")
_WITH_REPEATS = re.compile(r"\b(con|with) (rep|rip)")
_TO_CODA = re.compile(r"(to|al|alla|a la|zur) (the )?coda( [0-9i]+)?|to")
_CODA = re.compile(r"coda( [0-9i]+)?")
_NUMBER_OR_RANGE = re.compile(r"(\d{1,9})(?:\.?\s*[-–]\s*(\d{1,9}))?")


@lru_cache(maxsize=4096)
def _meaning(text: str) -> Jump | str | None:
    words = " ".join(re.findall(r"[^\W_]+", text.lower()))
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


def meaning_of(text: str) -> Jump | str | None:
    """A jump, "fine", "to_coda", "coda" or "segno"; None for all other text."""
    return _meaning(text) if len(text) <= _LONGEST_INSTRUCTION else None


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
