"""Choosing, among the ways in which a piece could close, the one most like the training songs' closes."""

from collections.abc import Iterator, Sequence

import numpy as np

from stavemill.generate.piece import Piece
from stavemill.model.closes import Closes, typicality
from stavemill.tokenize import Kind
from stavemill.tokenize.barred import BarredEncoding
from stavemill.tokenize.grid import Ints


def best_close(rivals: Sequence[Piece], closes: Closes) -> Piece:
    ways = ((piece, music) for piece in rivals for music in (piece.music(), *_brought_to_rest(piece)))
    best, music = max(ways, key=lambda way: typicality(way[0].encoding.decode(way[1]), closes))
    best.tokens = music
    return best


def _brought_to_rest(piece: Piece) -> Iterator[Ints]:
    """The piece stopped at each eighth of its last bar that has a note, with what sounds then held to the end."""
    encoding, grammar, music = piece.encoding, piece.grammar, piece.music()
    assert isinstance(encoding, BarredEncoding)
    position, duration, pitch = map(encoding.note_kinds.index, (Kind.POSITION, Kind.DURATION, Kind.PITCH))
    bars, edges = encoding.read(music[:-1]), encoding.cuts(music)[1]
    onset = edges[bars.note_bar] + encoding.numbers[bars.notes[:, position]]
    end, part = onset + encoding.numbers[bars.notes[:, duration]], encoding.part_of_notes(bars.notes)
    is_new = onset >= grammar.timing.start
    can_hold = is_new & (encoding.kinds[bars.notes[:, pitch]] == Kind.PITCH)
    longest = (
        encoding.first[Kind.DURATION] + encoding.durations.searchsorted(grammar.end - onset, "right") - 1
    )
    for stop in np.intersect1d(onset, np.arange(edges[-2], grammar.end, encoding.steps_per_beat // 2)):
        # No part may lose its only new notes.
        if np.isin(part[is_new], part[is_new & (onset <= stop)]).all():
            notes = bars.notes.copy()
            notes[:, duration] = np.where(can_hold & (end > stop), longest, notes[:, duration])
            yield np.append(encoding.write(bars._replace(notes=notes).select(onset <= stop)), music[-1])
