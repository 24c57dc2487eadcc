"""New parts beside the user's own, or some of their bars again."""

from collections.abc import Iterable

import numpy as np

from stavemill.common import StavemillError
from stavemill.generate.constraints import Mask
from stavemill.generate.piece import Infilling, Piece
from stavemill.generate.request import Request, bar_ticks
from stavemill.generate.tasks.merging import within
from stavemill.generate.tasks.parsed_controls import ParsedControls
from stavemill.generate.tasks.task import Players, Task
from stavemill.model.runs import Run
from stavemill.score import Score
from stavemill.score.parts import part_of_track
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.vocabulary import Controls, loosely


class InfillingTask(Task):
    def __init__(self, run: Run, request: Request, asked: ParsedControls) -> None:
        super().__init__(run, request, asked)
        own, encoding = self.own, self.encoding
        assert isinstance(encoding, BarredEncoding)
        if settled := [
            name.replace("_", " ") for name in ("key", "time_signature", "tempo") if name in asked.controls
        ]:
            raise StavemillError(f"The score to {request.task} has its own {settled[0]}. Leave that out.")
        self.ticks = bar_ticks(own, request.bars)
        bars, rows, _ = encoding.tabulate(own)
        steps = encoding.cuts(self.song.tokens)[1]
        first, stop = steps.searchsorted(encoding.to_steps(self.ticks, own.resolution)).tolist()
        self.gap = range(first, min(stop, len(steps) - 1))
        if not self.gap:
            raise StavemillError("Those bars are after the score's last note. Continue the score instead.")
        self.start_step = int(steps[first])

        hidden, self.players = np.zeros(len(own), np.bool_), Players({}, [], list(asked.instruments))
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
        instruments = [*self._instruments(self.players.track_of_part), *self.players.new]
        return Infilling(
            self.run,
            controls,
            self.given,
            self.gap,
            instruments,
            self.request.task == "accompany",
            self._constraints(),
            random,
        )

    def _fit(self, score: Score, new: Score) -> tuple[Score, Score]:
        start, end = (self.ticks * (score.resolution // self.own.resolution)).tolist()
        return score, within(new, start, end)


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
            [track for track, each in enumerate(names) if loosely(each) == loosely(name)]
            for names in (titles, instruments)
        )
        if not (by_title or by_instrument):
            known = "; ".join(dict.fromkeys(filter(None, titles + instruments)))
            raise StavemillError(f"The score has no part {name!r} to rewrite. Choose from: {known}.")
        tracks.update(by_title or by_instrument)
    return sorted(tracks)
