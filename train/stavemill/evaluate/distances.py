"""How far pieces lie from held-out songs, in the embeddings of the pretrained run."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from stavemill.evaluate.measures.frechet import frechet_distance
from stavemill.evaluate.measures.two_sample import MIN_PIECES
from stavemill.evaluate.pieces import Descriptor
from stavemill.evaluate.song_model import SongModel, Vector
from stavemill.model.runs import Run, has_builtin, open_builtin
from stavemill.tokenize.encoding import END_OF_SONG
from stavemill.tokenize.windows import window_at


class Distances:
    """Embeds each piece once, by one window from its middle, so that a piece's length is no clue."""

    def __init__(self, device: str = "auto", run: Run | None = None) -> None:
        self._device, self._run = device, run
        self._vectors: dict[Descriptor, Vector] = {}

    def between(self, made: Sequence[Descriptor], real: Sequence[Descriptor]) -> float | None:
        """None with too few pieces."""
        sides = [[each for each in side if len(each.middle)] for side in (made, real)]
        if min(map(len, sides)) < MIN_PIECES or not (self._run or has_builtin()):
            return None
        return frechet_distance(*(np.stack([self._vector(each) for each in side]) for side in sides))

    @cached_property
    def _model(self) -> SongModel:
        return SongModel(self._run or open_builtin(), self._device)

    def _vector(self, piece: Descriptor) -> Vector:
        if piece not in self._vectors:
            model, run = self._model, self._model.run
            song, beats = run.encoding.encode(piece.middle), run.settings.context_beats
            window = window_at(
                run.encoding, song.tokens, song.signatures, 0.5, model.room, beats, whole_bars=True
            )
            music = window.tokens[window.tokens != END_OF_SONG]
            self._vectors[piece] = model.mean_hidden_state([model.example(window._replace(tokens=music))])
        return self._vectors[piece]
