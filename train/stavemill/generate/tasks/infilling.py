"""New parts beside the user's own, or some of their bars again."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.constraints import Mask
from stavemill.generate.parsed_controls import ParsedControls
from stavemill.generate.piece import Infilling, Piece
from stavemill.generate.planning.arrangement import Barring
from stavemill.generate.planning.drawing import Sketchbook
from stavemill.generate.planning.own_music import OwnMusic
from stavemill.generate.players import Players, own_limits, own_velocities
from stavemill.generate.request import Request, bar_ticks
from stavemill.generate.tasks.merging import within
from stavemill.generate.tasks.task import Task
from stavemill.model.runs import Run
from stavemill.score import Score
from stavemill.score.instruments import canonical_instrument
from stavemill.score.parts import part_of_track
from stavemill.score.ticks import delayed
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.vocabulary import Controls, loosely

_EARLY_BEAT_SHARE = 1 / 12


class InfillingTask(Task):
    def __init__(
        self, run: Run, request: Request, asked: ParsedControls, sketchbook: Sketchbook | None
    ) -> None:
        super().__init__(run, request, asked, sketchbook)
        own, encoding = self.own, self.encoding
        assert isinstance(encoding, BarredEncoding)
        if settled := [
            name.replace("_", " ") for name in ("key", "time_signature", "tempo") if name in asked.controls
        ]:
            raise StavemillError(f"The score to {request.task} has its own {settled[0]}. Leave that out.")
        self.ticks = bar_ticks(own, request.bars)
        bars, rows, signatures = encoding.tabulate(own)
        steps = encoding.cuts(self.song.tokens)[1]
        first, stop = steps.searchsorted(encoding.to_steps(self.ticks, own.resolution)).tolist()
        self.gap = range(first, min(stop, len(steps) - 1))
        if not self.gap:
            raise StavemillError("Those bars are after the score's last note. Continue the score instead.")
        self.start_step = int(steps[first])

        hidden, self.players = np.zeros(len(own), np.bool_), Players({}, [], list(asked.instruments))
        if request.task == "rewrite":
            hidden, self.players = self._to_rewrite()
        self.hidden, self.kept = hidden, own.select(~hidden)
        self.given, self.missing = bars.select(~hidden[rows]), bars.select(hidden[rows])
        limits = {part: own_limits(own, track, hidden) for part, track in self.players.track_of_part.items()}
        self.limits = {part: its for part, its in limits.items() if its}
        barring = Barring.of(encoding, bars, signatures)
        self.own_music = self.planner and OwnMusic(self.planner, own, bars, barring, self.players)

    def _is_early_for(self, tick: int) -> Mask:
        """The notes that were played just before a bar line, and belong after it."""
        own, to_steps = self.own, self.encoding.to_steps
        rounds_to_it = to_steps(own.onset, own.resolution) >= to_steps(tick, own.resolution)
        is_close = _EARLY_BEAT_SHARE * own.resolution > tick - own.onset
        sounds_after = own.is_drum | (own.onset + own.duration - tick > tick - own.onset)
        return (own.onset < tick) & (rounds_to_it | is_close & sounds_after)

    def _to_rewrite(self) -> tuple[Mask, Players]:
        own, encoding, (start, end) = self.own, self.encoding, self.ticks
        in_bars = (own.onset >= start) & (own.onset < end) | self._is_early_for(start)
        is_early = in_bars & self._is_early_for(end)
        self.ticks[1] = own.onset[is_early].min(initial=end)
        named = _named_tracks(own, self.request, self.asked)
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
        assert isinstance(self.encoding, BarredEncoding)
        instruments = [*self._instruments(self.players.track_of_part), *self.players.new]
        arrangement = None
        if self.own_music:
            arrangement = self.own_music.infilled(self.gap, self.given, self.missing, self.limits, random)
        return Infilling(
            self.run,
            controls,
            self.encoding.write(self.given),
            self.gap,
            instruments,
            self.request.task == "accompany",
            self._constraints(arrangement, self.limits),
            random,
            arrangement,
        )

    def _fit(
        self, score: Score, new: Score, own_track: Mapping[int, int], piece: Piece
    ) -> tuple[Score, Score]:
        start, end = (self.ticks * (score.resolution // self.own.resolution)).tolist()
        bounds = np.tile((1, 127), (len(new.tracks), 1))
        for track, its_own in own_track.items() if self.request.aids else ():
            bounds[track] = own_velocities(self.own, its_own, self.hidden)
        return score, within(replace(new, velocity=new.velocity.clip(*bounds[new.track].T)), start, end)

    def changes_nothing(self, result: Score) -> bool:
        def notes_of(score: Score) -> set[tuple[int, ...]]:
            steps = self.encoding.to_steps(score.onset, score.resolution)
            return set(zip(steps.tolist(), score.track.tolist(), score.pitch.tolist(), strict=True))

        lead_in = self.lead_in_ticks * result.resolution // self.own.resolution
        return self.request.task == "rewrite" and notes_of(delayed(result, lead_in)) == notes_of(self.own)


def _named_tracks(score: Score, request: Request, asked: ParsedControls) -> list[int]:
    """A name is a part's own, or else its instrument's, which means all the parts of that instrument."""
    tracks = set(request.parts)
    if not tracks <= set(range(len(score.tracks))):
        raise StavemillError(
            f"The score has tracks 0 to {len(score.tracks) - 1}, so parts cannot be {request.parts}."
        )
    titles = [track.name for track in score.tracks]
    instruments = [track.instrument for track in score.tracks]
    for name in asked.instruments:
        by_title, by_instrument = (
            [track for track, each in enumerate(names) if loosely(each) == loosely(wanted)]
            for names, wanted in ((titles, name), (instruments, canonical_instrument(name)))
        )
        if not (by_title or by_instrument):
            known = "; ".join(dict.fromkeys(filter(None, titles + instruments)))
            raise StavemillError(f"The score has no part {name!r} to rewrite. Choose from: {known}.")
        tracks.update(by_title or by_instrument)
    return sorted(tracks)
