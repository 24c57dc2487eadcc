"""From a request to a piece that is ready to be written, and from that piece to the score that was asked for."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.constraints import BandConstraints, Limits, PartConstraints, limits_by_sound
from stavemill.generate.parsed_controls import ParsedControls
from stavemill.generate.piece import Piece
from stavemill.generate.planning.arrangement import Arrangement
from stavemill.generate.planning.drawing import Sketchbook
from stavemill.generate.planning.planner import Planner
from stavemill.generate.players import Players
from stavemill.generate.request import Request
from stavemill.generate.tasks.merging import add_notes, on_one_grid, title_for, with_symbols, within
from stavemill.model.runs import Run
from stavemill.score import INSTRUMENTS, Score
from stavemill.score.bars import bar_edges
from stavemill.score.parts import part_of_track
from stavemill.score.ticks import delayed, lead_in_ticks
from stavemill.tokenize.encoding import NO_PART
from stavemill.tokenize.vocabulary import Controls
from stavemill.tokenize.windows import whole_window

_MOST_UNASKED_PARTS = {"new": 24, "continue": 24, "accompany": 3, "rewrite": 3}
_NO_SCORE = Score.from_notes(1, [], [], [], tracks=())


class Task(ABC):
    """What all the samples of a request with the same controls share."""

    players: Players
    start_step: int

    def __init__(
        self, run: Run, request: Request, asked: ParsedControls, sketchbook: Sketchbook | None
    ) -> None:
        self.run, self.encoding, self.request = run, run.encoding, request
        given = _NO_SCORE if request.score is None else request.score
        self.lead_in_ticks = lead_in_ticks(given)
        self.own = self.kept = delayed(given, self.lead_in_ticks)
        self.asked = self._settled(asked)
        self.planner = Planner(run, request, self.asked, sketchbook) if sketchbook else None
        self.track_parts = self.encoding.parts_of(self.own.tracks)
        self.song = self.encoding.encode(self.own)
        if request.score is not None and not self.song.n_notes:
            raise StavemillError(
                f"The score to {request.task} has no notes that the {self.encoding.name} encoding can hold."
            )

    def _settled(self, asked: ParsedControls) -> ParsedControls:
        """What was asked for, with whatever the user's own music settles."""
        return asked

    def changes_nothing(self, result: Score) -> bool:
        """Whether a rewrite has come out as it was."""
        return False

    @abstractmethod
    def piece(self, controls: Controls, random: np.random.Generator) -> Piece: ...

    @abstractmethod
    def _fit(
        self, score: Score, new: Score, own_track: Mapping[int, int], piece: Piece
    ) -> tuple[Score, Score]:
        """The user's score and the notes to add to it, both on one grid, as they are to be joined."""

    def controls(self) -> Controls:
        """What the model is told: what was asked for, and what the user's own music shows."""
        if self.request.score is None:
            return self.asked.controls
        vocabulary, window = self.run.vocabulary, whole_window(self.encoding, self.song)
        shown = {
            name: control.of_window(self.encoding, window)
            for name, control in vocabulary.controls.items()
            if control.of_window
        }
        if "instrument" in shown:
            shown["instrument"] = [*self._instruments(self._heard_parts()), *self.players.new]
        known = {name: [each for each in shown[name] if each in vocabulary.choices[name]] for name in shown}
        typed = {name: values for name, values in self.asked.controls.items() if name != "instrument"}
        return {name: values for name, values in known.items() if values} | typed

    def result(self, piece: Piece) -> Score:
        new, parts = self.encoding.notes(piece.music())
        new = new.select(new.onset >= self.start_step)
        if self.request.aids:
            new = within(new, self.start_step, self._last_step(new, piece.grammar.end))
        if len(self.own) and not self.encoding.options["velocity_levels"]:
            new = replace(new, velocity=np.full(len(new), int(np.median(self.own.velocity))))
        track_of_part = self.players.track_of_part
        own_track = {
            track: track_of_part[part] for track, part in enumerate(parts.tolist()) if part in track_of_part
        }
        voices = piece.arrangement.voices if piece.arrangement else {}
        titles = {track: voices[part] for track, part in enumerate(parts.tolist()) if part in voices}
        score, new = self._fit(*on_one_grid(self.kept, new), own_track, piece)
        score = add_notes(score, new, own_track, self.players.new, titles)
        if piece.arrangement and piece.arrangement.symbols:
            score = with_symbols(
                score, piece.arrangement.symbols, piece.arrangement.end, self.encoding.steps_per_beat
            )
        if self.request.score is not None:
            score = delayed(score, -self.lead_in_ticks * score.resolution // self.own.resolution)
            return score.with_source(self.request.score.source)
        return replace(score, title=title_for(score, self.asked.controls.get("genre", ())))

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

    def _constraints(
        self, arrangement: Arrangement | None, own_limits: Mapping[int, Limits]
    ) -> PartConstraints:
        """An arrangement has settled who plays. Without one the model chooses, among the instruments asked for."""
        request, players, encoding = self.request, self.players, self.encoding
        if not request.aids:
            return PartConstraints(encoding)
        limits = limits_by_sound(self.run.limits)
        is_open = not request.mask_instruments or not (players.track_of_part or players.new)
        if arrangement:
            band = BandConstraints(encoding, limits, arrangement.limits, arrangement.playing)
        else:
            band = BandConstraints(
                encoding,
                limits,
                own_limits,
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
            if part in band.sounding and players.track_of_part.get(part) == kept.track[note]:
                band.hold(part, int(kept.pitch[note]), self.start_step, int(ends[note]))
        return band
