"""From a request to a piece that is ready to be written, and from that piece to the score that was asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.band import Band, Mask, StrictBand, limits_by_sound
from stavemill.generate.grammar import HEAD_KINDS, Course
from stavemill.generate.merging import add_notes, extend_marks, on_one_grid, title_for, within
from stavemill.generate.piece import Answer, Piece, meter_in_force
from stavemill.generate.request import Request, first_bar_number
from stavemill.generate.wishes import Wishes
from stavemill.model.runs import Run
from stavemill.score import INSTRUMENTS, Score, Tempo
from stavemill.score.bars import bar_edges, bar_meters
from stavemill.score.instruments import INSTRUMENT_OF_SOUND
from stavemill.score.parts import part_of_track
from stavemill.tokenize import Kind
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.encoding import NO_PART, sound_of
from stavemill.tokenize.grid import Ints
from stavemill.tokenize.vocabulary import Controls, loosely
from stavemill.tokenize.windows import WINDOW_BEATS, whole_window

_MOST_UNASKED_PARTS = {"new": 24, "continue": 24, "accompany": 3, "rewrite": 3}
_RECENT_BEATS = 16
_NO_SCORE = Score.from_notes(1, [], [], [], tracks=())


@dataclass(frozen=True)
class Players:
    """Who writes the new notes."""

    track_of_part: dict[int, int]
    """The user's own tracks that take some."""
    must_play: list[int]
    """Those of their parts that cannot stay silent."""
    new: list[str]
    """An instrument for each part to add."""


class Task(ABC):
    """What all the samples of a request with the same `wishes` share."""

    players: Players
    start_step: int

    def __init__(self, run: Run, request: Request, wishes: Wishes) -> None:
        self.run, self.encoding, self.request, self.wishes = run, run.encoding, request, wishes
        self.own = self.kept = _NO_SCORE if request.score is None else request.score
        self.track_parts = self.encoding.parts_of(self.own.tracks)
        self.song = self.encoding.encode(self.own)
        if request.score is not None and not self.song.n_notes:
            raise StavemillError(
                f"The score to {request.task} has no notes that the {self.encoding.name} encoding can hold."
            )

    @abstractmethod
    def piece(self, controls: Controls, random: np.random.Generator) -> Piece: ...

    @abstractmethod
    def _fit(self, score: Score, new: Score) -> tuple[Score, Score]:
        """The user's score and the notes to add to it, both on one grid, as they are to be joined."""

    def controls(self) -> Controls:
        """What the model is told: what was asked for, and what the user's own music shows."""
        if self.request.score is None:
            return self.wishes.controls
        vocabulary, window = self.run.vocabulary, whole_window(self.encoding, self.song)
        shown = {
            name: control.of_window(self.encoding, window)
            for name, control in vocabulary.controls.items()
            if control.of_window
        }
        if "instrument" in shown:
            shown["instrument"] = [*self._instruments(self._heard_parts()), *self.players.new]
        known = {name: [each for each in shown[name] if each in vocabulary.choices[name]] for name in shown}
        asked = {name: values for name, values in self.wishes.controls.items() if name != "instrument"}
        return {name: values for name, values in known.items() if values} | asked

    def result(self, piece: Piece) -> Score:
        new, parts = self.encoding.notes(piece.music())
        new = new.select(new.onset >= self.start_step)
        if self.request.aids:
            new = within(new, self.start_step, self._last_step(new, piece.cursor.end))
        if len(self.own) and not self.encoding.options["velocity_levels"]:
            new = replace(new, velocity=np.full(len(new), int(np.median(self.own.velocity))))
        track_of_part = self.players.track_of_part
        own_track = {
            track: track_of_part[part] for track, part in enumerate(parts.tolist()) if part in track_of_part
        }
        score = add_notes(*self._fit(*on_one_grid(self.kept, new)), own_track, self.players.new)
        return replace(score, title=score.title or title_for(score, self.wishes.controls.get("genre", ())))

    def _last_step(self, new: Score, end: int) -> int:
        """Notes ring on to the end of the last bar, and no further."""
        edges = bar_edges(replace(new, duration=np.ones(len(new), np.int64)))
        return int(edges[edges >= end].min(initial=max(end, edges[-1])))

    def _leading_tracks(self, score: Score) -> list[int]:
        """Of the tracks that play, each player's busiest: a violinist need not both bow and pluck."""
        counts, players = np.bincount(score.track, minlength=len(score.tracks)), part_of_track(self.own)
        return sorted({players[track]: int(track) for track in counts.argsort() if counts[track]}.values())

    @abstractmethod
    def _heard_parts(self) -> Iterable[int]:
        """The user's own, as the model is told of them."""

    def _parts_of_notes(self, score: Score) -> dict[int, int]:
        """The parts that play, each with the first of its tracks that does."""
        tracks = np.unique(score.track)[::-1]
        found = dict(zip(self.track_parts[tracks].tolist(), tracks.tolist(), strict=True))
        found.pop(NO_PART, None)
        return found

    def _instruments(self, parts: Iterable[int]) -> list[str]:
        return self.encoding.instruments_of(np.array(list(parts), np.int64))

    def _band(self) -> Band:
        request, players, encoding = self.request, self.players, self.encoding
        if not request.aids:
            return Band(encoding)
        is_open = not request.mask_instruments or not (players.track_of_part or players.new)
        band = StrictBand(
            encoding,
            limits_by_sound(self.run.limits),
            players.track_of_part,
            players.must_play,
            players.new,
            # Where an encoding merges parts, an accompaniment on the user's own program is still a track apart.
            taken=self._parts_of_notes(self.own) if encoding.parts_per_sound > 1 else (),
            others=self.run.limits or [INSTRUMENTS[index] for index in encoding.instrument_of_token],
            spare=_MOST_UNASKED_PARTS[request.task] if is_open else 0,
        )
        kept, steps_a_tick = self.kept, encoding.steps_per_beat / self.kept.resolution
        ends = np.ceil((kept.onset + kept.duration) * steps_a_tick).astype(np.int64)
        for note in np.flatnonzero(
            (kept.onset * steps_a_tick < self.start_step + 0.5) & (ends > self.start_step)
        ):
            part = int(self.track_parts[kept.track[note]])
            if players.track_of_part.get(part) == kept.track[note]:
                band.hold(part, int(kept.pitch[note]), self.start_step, int(ends[note]))
        return band


class Composing(Task):
    """New music, from nothing or after the user's own."""

    def __init__(self, run: Run, request: Request, wishes: Wishes) -> None:
        super().__init__(run, request, wishes)
        own, encoding = self.own, self.encoding
        track_of_part = self._parts_of_notes(own)
        # A part that has dropped out may stay out, unless it is asked for.
        latest = own.select(own.onset >= own.onset.max(initial=0) - _RECENT_BEATS * own.resolution)
        recent = self._parts_of_notes(own.select(np.isin(own.track, self._leading_tracks(latest))))
        new, must_play = list(wishes.instruments), list(recent)
        for part in [*recent, *(track_of_part.keys() - recent.keys())]:
            (name,) = self._instruments([part])
            if name in new:
                new.remove(name)
                must_play.append(part)
        self.players = Players(track_of_part, must_play, new)

        music = self.song.tokens[1:-1].astype(np.int64) if len(own) else np.zeros(0, np.int64)
        self.start_step = 0
        if len(music):
            offsets, steps = encoding.cuts(music)
            last_bar = steps[-2] * own.resolution / encoding.steps_per_beat
            # A player who lets go a little late has not begun another bar.
            spills = encoding.keeps_bars and last_bar > max(
                own.onset.max(), own.end_tick - own.resolution / 4
            )
            cut = -2 if spills else -1
            music, self.start_step = music[: offsets[cut]], int(steps[cut])
        if encoding.keeps_bars:
            self.opening = np.append(music, encoding.first[Kind.BAR])
        else:
            # New music starts on the first beat after the last note.
            self.start_step = max(
                self.start_step, -(-own.end_tick // own.resolution) * encoding.steps_per_beat
            )
            self.opening = np.append(
                music, encoding.delay(np.array([encoding.first[Kind.BEAT]]), self.start_step)
            )

    def _heard_parts(self) -> Iterable[int]:
        return set(self.players.must_play)

    def piece(self, controls: Controls, random: np.random.Generator) -> Piece:
        return Piece(self.run, controls, self.opening, self._course(), self._band(), random)

    def _course(self) -> Course:
        request, encoding, is_new = self.request, self.encoding, self.request.score is None
        course = Course(
            self.start_step,
            self.start_step + (request.beats or WINDOW_BEATS) * encoding.steps_per_beat,
            must_open_with_note=is_new,
            may_end_early=request.beats is None and not request.ending,
            is_bounded=request.ending,
            closes=request.ending,
        )
        if not isinstance(encoding, BarredEncoding):
            return course
        forced = self.wishes.head_tokens(encoding) if request.aids else {}
        everything = {kind: np.flatnonzero(encoding.kinds == kind) for kind in (Kind.METER, Kind.TEMPO)}
        # The user's own meter and tempo go on. Counting down to an ending needs bars of one length.
        fixed = set(forced if is_new or not request.aids else HEAD_KINDS)
        if Kind.METER in fixed or request.ending:
            fixed |= {Kind.METER, Kind.LENGTH}
        return replace(
            course,
            meter=meter_in_force(encoding, self.opening),
            stated=(everything if is_new else {}) | forced,
            changing=tuple(kind for kind in HEAD_KINDS if kind not in fixed),
            may_have_pickup=is_new and not request.ending,
        )

    def _fit(self, score: Score, new: Score) -> tuple[Score, Score]:
        start = self.start_step * new.resolution // self.encoding.steps_per_beat
        if self.request.aids and self.wishes.key:
            new = replace(new, keys=(self.wishes.key._replace(tick=start),))
        if self.request.aids and self.wishes.exact_tempo:
            new = replace(new, tempos=(Tempo(start, self.wishes.exact_tempo),))
        theirs, ours = (bar_meters(each, np.array([start]))[0] for each in (score, new))
        if new.meters and theirs[1:] != ours[1:] and ours.tick < start:
            # The user's meter is one that the encoding lacks.
            new = replace(new, meters=(ours._replace(tick=start),))
        return extend_marks(score, new, start), new


class Filling(Task):
    """New parts beside the user's own, or some of their bars again."""

    def __init__(self, run: Run, request: Request, wishes: Wishes) -> None:
        super().__init__(run, request, wishes)
        own, encoding = self.own, self.encoding
        assert isinstance(encoding, BarredEncoding)
        if settled := [
            name.replace("_", " ") for name in ("key", "time_signature", "tempo") if name in wishes.controls
        ]:
            raise StavemillError(f"The score to {request.task} has its own {settled[0]}. Leave that out.")
        self.ticks = _chosen_ticks(own, request)
        bars, rows, _ = encoding.tabulate(own)
        steps = encoding.cuts(self.song.tokens)[1]
        first, stop = steps.searchsorted(encoding.to_steps(self.ticks, own.resolution)).tolist()
        self.gap, self.start_step = (
            range(first, min(stop, len(steps) - 1)),
            int(steps[min(first, len(steps) - 1)]),
        )
        if not self.gap:
            raise StavemillError("Those bars are after the score's last note. Continue the score instead.")

        hidden, self.players = np.zeros(len(own), np.bool_), Players({}, [], list(wishes.instruments))
        if request.task == "rewrite":
            hidden, self.players = self._to_rewrite()
        self.kept, self.given = own.select(~hidden), encoding.write(bars.select(~hidden[rows]))

    def _to_rewrite(self) -> tuple[Mask, Players]:
        own, encoding, (start, end) = self.own, self.encoding, self.ticks
        in_bars = (own.onset >= start) & (own.onset < end)
        # The next bar's first notes may be played a little early.
        is_early = in_bars & (
            encoding.to_steps(own.onset, own.resolution) >= encoding.to_steps(end, own.resolution)
        )
        self.ticks[1] = own.onset[is_early].min(initial=end)
        named = _named_tracks(own, self.request, self.wishes)
        hidden = in_bars & ~is_early & (np.isin(own.track, named) if named else True)
        if hidden.all():
            raise StavemillError("That would rewrite the whole score. Choose some bars or some parts.")

        # A player who was resting comes in if named, or if everyone was.
        players, playing = part_of_track(own), np.unique(own.track[hidden]).tolist()
        called = named or ([] if playing else self._leading_tracks(own))
        resting = {players[track]: track for track in called[::-1] if players[track] not in players[playing]}
        tracks = [*playing, *resting.values()]
        track_of_part = dict(zip(self.track_parts[tracks].tolist(), tracks, strict=True))
        if len(track_of_part) < len(tracks):
            raise StavemillError(
                f"The {encoding.name} encoding of {self.run.path} cannot keep those parts apart, as they share a "
                "program. Rewrite one at a time, or train on a dataset built with --encoding ensemble."
            )
        must_play = self.track_parts[[*self._leading_tracks(own.select(hidden)), *resting.values()]]
        return hidden, Players(track_of_part, must_play.tolist(), [])

    def _heard_parts(self) -> Iterable[int]:
        return self._parts_of_notes(self.own).keys() | self.players.track_of_part.keys()

    def piece(self, controls: Controls, random: np.random.Generator) -> Piece:
        instruments = [*self._instruments(self.players.track_of_part), *self.players.new]
        return Answer(
            self.run,
            controls,
            self.given,
            self.gap,
            instruments,
            self.request.task == "accompany",
            self._band(),
            random,
        )

    def _fit(self, score: Score, new: Score) -> tuple[Score, Score]:
        start, end = (self.ticks * (score.resolution // self.own.resolution)).tolist()
        return score, within(new, start, end)


def task_for(run: Run, request: Request, controls: Controls) -> Task:
    fills = request.fills
    if (fills or request.ending) and not run.settings.fill:
        raise StavemillError(
            f"{run.path} was not trained to {request.task if fills else 'close a piece when asked'}. Train or "
            "fine-tune a run with the fast recipe and `fill` above 0, on an encoding with bars."
        )
    return (Filling if fills else Composing)(run, request, Wishes.of(run, request, controls))


def _chosen_ticks(score: Score, request: Request) -> Ints:
    """Where the first of the request's bars starts, and the last ends."""
    edges, lowest = bar_edges(score), first_bar_number(score)
    highest = lowest + len(edges) - 2
    first, last = request.bars or (lowest, highest)
    if not lowest <= first <= last <= highest:
        raise StavemillError(
            f"The score has bars {lowest} to {highest}, with its repeats played out, so not {first} to {last}."
        )
    return edges[[first - lowest, last - lowest + 1]]


def _named_tracks(score: Score, request: Request, wishes: Wishes) -> list[int]:
    """A name is a part's own, or else its instrument's, which means all the parts of that instrument."""
    tracks = set(request.parts)
    if not tracks <= set(range(len(score.tracks))):
        raise StavemillError(
            f"The score has tracks 0 to {len(score.tracks) - 1}, so parts cannot be {request.parts}."
        )
    titles = [track.name for track in score.tracks]
    instruments = [INSTRUMENTS[INSTRUMENT_OF_SOUND[sound_of(track)]] for track in score.tracks]
    for name in wishes.instruments:
        by_title, by_instrument = (
            [track for track, each in enumerate(names) if loosely(each) == loosely(name)]
            for names in (titles, instruments)
        )
        if not (by_title or by_instrument):
            known = "; ".join(dict.fromkeys(filter(None, titles + instruments)))
            raise StavemillError(f"The score has no part {name!r} to rewrite. Choose from: {known}.")
        tracks.update(by_title or by_instrument)
    return sorted(tracks)
