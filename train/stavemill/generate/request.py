"""What to generate, and what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from stavemill.common import StavemillError
from stavemill.score import Score
from stavemill.score.bars import bar_edges, first_bar_number
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import Controls

_LIMITS = {
    "n": (1, 100_000),
    "seed": (0, 2**63 - 1),
    "beats": (1, 100_000),
    "temperature": (0, 100),
    "top_k": (0, 1_000_000),
    "top_p": (0, 1),
    "guidance": (0, 20),
}
_FIELD_OF_TASK = {"continue": "prompt", "accompany": "accompany", "rewrite": "rewrite"}


@dataclass(frozen=True)
class Request:
    """What to generate.

    Args:
        controls: Values by the name of their control, such as `{"genre": ["folk"]}`.
        n: The number of samples.
        seed: None draws one, which the samples' records then hold.
        beats: Quarter notes of new music, or of each section of a `form`. It is cut to whole bars. None gives
            16 bars. A run without lanes then writes up to 64 beats, and may end the piece sooner.
        temperature: Lower is safer, and higher is wilder.
        top_k: Draw from only this many of the likeliest tokens. 0 is off.
        top_p: Draw from only the likeliest tokens whose probabilities add up to this. None takes the
            model's default.
        guidance: Classifier-free guidance towards the controls or, in infilling, the given notes. 1 is off, and
            None takes the model's default.
        mask_instruments: Whether to forbid instruments other than those asked for.
        prompt: Music to continue. Its parts go on, and any other instruments that are asked for join them.
        accompany: Music to which the instruments that are asked for are added, as new parts.
        rewrite: Music whose `bars` are written again, for `parts` or the instruments asked for, or else for all.
        bars: The first and the last bar to accompany or rewrite, counted from `first_bar_number`. None means all.
        parts: The indices of the tracks to rewrite.
        ending: Whether to close with a cadence. By default a new piece does, and so does an accompaniment
            that reaches the score's end.
        aids: Whether decoding constraints enforce what was asked for. Off, the model shows its own skill.
        chords: A progression such as `"C | Am | F G | C"`, which is repeated to fill the new bars.
        use_chords: Whether to play the chord symbols of the score to accompany, to rewrite or to be like.
        density: `low`, `medium` or `high`, or those by part, as in `{"piano": "low"}`.
        ranges: Such as `"C3-C5"`, or by part, as in `{"cello": "C2-G3"}`.
        like: A score whose bars, keys, chords and parts a new piece takes, with new notes.
        form: A letter for each section of a new piece, such as `"AABA"`.
        pickup: Whether a new piece opens with a pickup of one beat.
    """

    controls: Controls = field(default_factory=dict)
    n: int = 1
    seed: int | None = None
    beats: int | None = None
    temperature: float = 1.0
    top_k: int = 0
    top_p: float | None = None
    guidance: float | None = None
    mask_instruments: bool = True
    prompt: Score | None = None
    accompany: Score | None = None
    rewrite: Score | None = None
    bars: tuple[int, int] | None = None
    parts: Sequence[int] = ()
    ending: bool | None = None
    aids: bool = True
    chords: str | None = None
    use_chords: bool = True
    density: str | Mapping[str, str] = ""
    ranges: str | Mapping[str, str] = ""
    like: Score | None = None
    form: str | None = None
    pickup: bool = False

    def __post_init__(self) -> None:
        for name in (*_FIELD_OF_TASK.values(), "like"):
            if not isinstance(value := getattr(self, name), Score | None):
                raise StavemillError(
                    f"{name} must be a Score, not {value!r}. Read a file with stavemill.formats.read."
                )
        for name, (low, high) in _LIMITS.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise StavemillError(f"{name} must be from {low:,} to {high:,}, not {value}.")
        if len(self._tasks()) > 1:
            raise StavemillError(f"Ask to {' or to '.join(self._tasks())}, one at a time.")
        if self.fills and self.beats is not None:
            raise StavemillError(f"To {self.task} a score keeps its length, so leave out beats.")
        shaping = [name for name in ("like", "form", "pickup") if name in self.planned]
        if shaping and self.task != "new":
            raise StavemillError(
                f"Only a new piece takes {shaping[0]}. To {self.task} a score, leave that out."
            )
        if self.like is not None and (
            settled := shaping[1:] + ["time signature"] * bool(self.controls.get("time_signature"))
        ):
            raise StavemillError(
                f"A piece that is like another has that one's bars, so leave out the {settled[0]}."
            )
        if self.bars is not None and not self.fills:
            raise StavemillError(
                "Bars are chosen from a score to rewrite or accompany. Give one, or leave them out."
            )
        if len(self.parts) and self.task != "rewrite":
            raise StavemillError("Parts are chosen from a score to rewrite. Give one, or leave them out.")

    def _tasks(self) -> list[str]:
        return [task for task, name in _FIELD_OF_TASK.items() if getattr(self, name) is not None]

    @property
    def planned(self) -> list[str]:
        """The names of what it asks for that only a run with lanes can do."""
        given = {
            name: getattr(self, name) for name in ("chords", "density", "ranges", "like", "form", "pickup")
        }
        return [name for name, value in given.items() if isinstance(value, Score) or value]

    @property
    def task(self) -> str:
        return next(iter(self._tasks()), "new")

    @property
    def fills(self) -> bool:
        return self.task in ("accompany", "rewrite")

    @property
    def score(self) -> Score | None:
        """The user's own music, whatever the task."""
        return None if self.task == "new" else getattr(self, _FIELD_OF_TASK[self.task])


@dataclass(frozen=True, eq=False)
class Sample:
    """One generated piece."""

    score: Score
    """The music, with any that was given."""
    tokens: Ints
    """The whole piece without a prefix, as `Encoding.decode` takes it."""
    record: dict[str, Any]
    """How it was made."""
    given: Score | None = None
    """The music that was given, as it was."""

    def __post_init__(self) -> None:
        if self.given is not None and self.given.source:
            source = self.given.source._replace(is_edited=True)
            object.__setattr__(self, "score", self.score.with_source(source))


def bar_ticks(score: Score, bars: tuple[int, int] | None) -> Ints:
    """Where the first of some numbered bars starts, and the last ends. None means all."""
    edges, lowest = bar_edges(score), first_bar_number(score)
    highest = lowest + len(edges) - 2
    first, last = bars or (lowest, highest)
    if not lowest <= first <= last <= highest:
        raise StavemillError(
            f"The score has bars {lowest} to {highest}, with its repeats played out, so not {first} to {last}."
        )
    return edges[[first - lowest, last - lowest + 1]]
