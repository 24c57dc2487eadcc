"""Find the bars that each da capo, dal segno and coda leads to."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from typing import NamedTuple

from stavemill.formats.errors import ScoreError
from stavemill.formats.notation.written import Jump, WrittenScore

_SAME_JUMP_BARS = 2
"""Parts print the words of one jump up to this many bars apart."""


class Route(NamedTuple):
    """From the end of bar `origin`, go to `target`; after bar `stop`, go on at `resume`."""

    origin: int
    target: int
    stop: int | None = None
    resume: int | None = None
    """None at a Fine."""
    with_repeats: bool = False
    visits: frozenset[int] = frozenset()


class _Landmarks:
    """The bars that hold each kind of sign, in order."""

    def __init__(self, score: WrittenScore, n_bars: int) -> None:
        self.bars: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        self.n_bars = n_bars
        for bar, signs in sorted(score.signs.items()):
            found = {("label", label) for label in signs.labels}
            for kind, labels in (("segno", signs.segnos), ("coda", signs.codas)):
                found |= {(kind, name) for label in labels for name in (label, "")}
            flags = {
                "movement": signs.starts_movement,
                "fine": signs.fine,
                "to_coda": signs.to_coda is not None and not signs.to_coda_visits,
                "jump": signs.jump is not None,
                "marked_jump": signs.jump is not None and not signs.jump.from_words,
            }
            found |= {(kind, "") for kind, present in flags.items() if present}
            for key in found if 0 <= bar < n_bars else ():
                self.bars[key].append(bar)

    def first(self, kind: str, start: int, end: int, label: str = "") -> int | None:
        bars = self.bars[kind, label]
        index = bisect_left(bars, start)
        return bars[index] if index < len(bars) and bars[index] <= end else None

    def last(self, kind: str, end: int, label: str = "") -> int | None:
        bars = self.bars[kind, label]
        index = bisect_right(bars, end)
        return bars[index - 1] if index else None

    def movement_end(self, bar: int) -> int:
        return (self.first("movement", bar + 1, self.n_bars) or self.n_bars) - 1


def find_routes(score: WrittenScore, n_bars: int) -> dict[int, list[Route]]:
    """The routes that leave from each bar. A jump whose sign is missing is left out, with a warning."""
    if not any(signs.jump or signs.to_coda for signs in score.signs.values()):
        return {}
    marks = _Landmarks(score, n_bars)
    routes: defaultdict[int, list[Route]] = defaultdict(list)
    for bar in marks.bars["jump", ""]:
        jump = score.signs[bar].jump
        if jump is None or (jump.from_words and _is_echo(marks, bar)):
            continue
        if route := _route(score, marks, bar, jump):
            routes[bar].append(route)
            if jump.from_words:
                score.warnings.add("jump_from_words")
        else:
            score.warnings.add("jump_without_target")

    # MusicXML takes a labelled To Coda on the second visit, even if a plain repeat brings that about.
    stops = {route.stop for leaving in routes.values() for route in leaving}
    for bar, signs in score.signs.items():
        if signs.to_coda and bar not in stops and (signs.to_coda_visits or not stops):
            coda = _coda(marks, bar, bar, signs.to_coda)
            if coda is not None:
                routes[bar].insert(0, Route(bar, coda, visits=signs.to_coda_visits or frozenset({2})))
    return dict(routes)


def _is_echo(marks: _Landmarks, bar: int) -> bool:
    later = marks.first("jump", bar + 1, bar + _SAME_JUMP_BARS)
    return later is not None or marks.first("marked_jump", bar - _SAME_JUMP_BARS, bar) is not None


def _route(score: WrittenScore, marks: _Landmarks, bar: int, jump: Jump) -> Route | None:
    target = _target(marks, bar, jump)
    if target is None:
        return None
    stop, resume = _named_exit(marks, bar, target, *jump.labels) if jump.labels else (None, None)
    if stop is None and jump.until != "end":
        stop, resume = _signed_exit(score, marks, bar, target, jump.until)
        if stop is None and jump.until:
            score.warnings.add("jump_without_target")
    return Route(bar, target, stop, resume, jump.with_repeats, jump.visits)


def _target(marks: _Landmarks, bar: int, jump: Jump) -> int | None:
    if jump.segno is None:
        start = marks.last("movement", bar) or 0
        if start and jump.until != "end" and marks.first("fine", start, marks.movement_end(bar)) is None:
            # A trio may be set as a movement of its own. Its da capo is to the minuet, which has the Fine.
            previous = marks.last("movement", start - 1) or 0
            has_fine = marks.first("fine", previous, start - 1) is not None
            if has_fine and marks.first("jump", previous, start - 1) is None:
                return previous
        return start
    for kind, label in (("label", jump.segno), ("segno", jump.segno), ("segno", "")):
        if (target := marks.last(kind, bar, label)) is not None:
            return target
    # MuseScore can also jump forward to a marker. A segno after its dal segno is only misplaced.
    target = marks.first("label", bar, marks.n_bars, jump.segno)
    return None if target is None or marks.first("segno", target, target) is not None else target


def _named_exit(
    marks: _Landmarks, bar: int, target: int, leave_label: str, resume_label: str
) -> tuple[int | None, int | None]:
    stop = marks.first("label", target, marks.movement_end(bar), leave_label)
    if stop is None or not resume_label:
        return stop, None
    resume = marks.first("label", stop + 1, marks.n_bars, resume_label)
    if resume is None and marks.last("label", stop, resume_label) is not None and resume_label != leave_label:
        raise _loop_error(stop)
    return (stop, resume) if resume else (None, None)


def _signed_exit(
    score: WrittenScore, marks: _Landmarks, bar: int, target: int, until: str
) -> tuple[int | None, int | None]:
    end = marks.movement_end(bar)
    fine = marks.first("fine", target, end)
    leave = marks.first("to_coda", target, max(bar, target))
    if leave is None and (sign := marks.first("coda", target + 1, bar)) is not None:
        leave = sign - 1  # The first of two coda signs means "to coda".
    if leave is not None and (fine is None or until == "coda" or (until != "fine" and leave < fine)):
        label = score.signs[leave].to_coda if leave in score.signs else None
        resume = _coda(marks, leave, bar, label or "")
        if resume is None and until == "coda" and bar < end:
            score.warnings.add("jump_without_target")
            resume = bar + 1
        if resume is not None:
            return leave, resume
    return fine, None


def _coda(marks: _Landmarks, leave: int, jump_bar: int, label: str) -> int | None:
    """The coda with this label, or else the first after the jump."""
    end = marks.n_bars
    named = marks.first("coda", leave + 1, end, label) if label else None
    coda = marks.first("coda", jump_bar + 1, end, label) or named or marks.first("coda", jump_bar + 1, end)
    if coda is None and label and marks.last("coda", leave, label) is not None:
        raise _loop_error(leave)
    return coda


def _loop_error(bar: int) -> ScoreError:
    return ScoreError(
        "jump_loop",
        f"the To Coda in bar {bar + 1} leads backwards, so the music never ends. "
        "Move the coda sign after it.",
    )
