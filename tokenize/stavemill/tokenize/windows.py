"""Cutting a training window out of a whole song, and transposing it."""

from collections.abc import Iterator
from typing import NamedTuple

from stavemill.tokenize.encoding import END_OF_SONG, Encoding, Kind, Song, Tokens
from stavemill.tokenize.grid import UNKNOWN, Ints

WINDOW_BEATS = 64
WINDOW_TOKENS = 1024
TRANSPOSE = 6
"""These three are the paper's, and only defaults: a run has settings for them."""
_NOTE_TOKENS = 6
"""The rest of a split bar opens with its head and with a note that is stated in full."""


class Window(NamedTuple):
    tokens: Ints
    """The music, without a prefix. It closes with end-of-song only where the song does."""
    key: int
    """The key signature's major tonic. This and the meter are `UNKNOWN` unless they hold throughout."""
    meter: int
    tempos: list[int]


def beats_for(context: int) -> int:
    """A window's beats, which grow with its tokens."""
    return context * WINDOW_BEATS // WINDOW_TOKENS


def transpositions(most: int) -> range:
    """The shifts of up to `most` semitones. Six down is left out, as it is the key of six up."""
    return range(-min(most, 5), most + 1)


def place_window(
    encoding: Encoding, song: Tokens, where: float, max_tokens: int, max_beats: int = WINDOW_BEATS
) -> tuple[int, int]:
    """The offsets of a window of whole notes. As `where` goes from 0 to 1 it moves from opening to ending."""
    offsets, steps = encoding.cuts(song)
    room, span = max_tokens - encoding.room_to_restate(max_tokens), max_beats * encoding.steps_per_beat
    sounding = encoding.ends_note.take(song.take(offsets[1:] - 1)).nonzero()[0]
    reaches_end = max(offsets.searchsorted(offsets[-1] - room), steps.searchsorted(steps[-1] - span))
    last = min(int(sounding.searchsorted(reaches_end)), len(sounding) - 1)
    # Half a window's worth of draws falls off each end, or openings and endings would hardly be seen.
    margin = (len(sounding) - last) // 2
    first = sounding[min(max(int(where * (last + 1 + 2 * margin)) - margin, 0), last)]

    start = int(offsets[first])
    stop = min(int(offsets[_cut_beyond(encoding, steps, first, span)]), start + room)
    if stop < offsets[-1]:
        stop = start + encoding.after_last_note(song[start:stop])
    return start, stop


def to_bar_line(encoding: Encoding, song: Tokens, start: int, stop: int, later: bool) -> int:
    """A window's end, moved to the next bar line, or else to the last one if that leaves the window a note."""
    if not encoding.keeps_bars:
        return stop
    if later:
        return stop + int((song[stop:] <= encoding.first[Kind.BAR]).argmax())
    earlier = stop - int((song[stop : start - 1 : -1] <= encoding.first[Kind.BAR]).argmax())
    return earlier if earlier > start else stop


def _cut_beyond(encoding: Encoding, steps: Ints, first: int, span: int) -> int:
    """The cut that ends `span` steps from another: whole bars or beats, and at least one."""
    if encoding.keeps_bars:
        return max(int(steps.searchsorted(steps[first] + span, side="right")) - 1, first + 1)
    # The paper's encoding skips silent beats, so there a beat's end is not the next cut.
    return min(int(steps.searchsorted(steps[first] + span)), len(steps) - 1)


class Span(NamedTuple):
    """A stretch of a song, as offsets into its tokens."""

    start: int
    first_new: int
    """The music before this was in an earlier window."""
    stop: int
    splits_bar: bool
    """Whether it takes up a bar that was too dense for the last window. Its earlier notes are then left out."""


def cover_song(
    encoding: Encoding, song: Tokens, max_tokens: int, max_beats: int = WINDOW_BEATS, overlap: float = 0.0
) -> Iterator[Span]:
    """Sliding windows in which every note is new exactly once.

    Up to the share `overlap` of a window, which is at most a half, repeats the music before it.
    """
    offsets, steps = encoding.cuts(song)
    room = max_tokens - encoding.room_to_restate(max_tokens)
    max_steps, done = max_beats * encoding.steps_per_beat, int(offsets[0])
    while done < offsets[-1]:
        bar = int(offsets.searchsorted(done, "right")) - 1
        earliest = max(
            offsets.searchsorted(done - overlap * room), steps.searchsorted(steps[bar] - overlap * max_steps)
        )
        first = min(int(earliest), bar)
        start = int(offsets[first])
        splits_bar = bool(done > offsets[bar] and first == bar)
        limit = done + room - _NOTE_TOKENS if splits_bar else start + room
        beyond = max(_cut_beyond(encoding, steps, first, max_steps), bar + 1)
        stop = int(offsets[min(beyond, int(offsets.searchsorted(limit, "right")) - 1)])
        if stop <= done:
            stop = done + encoding.after_last_note(song[done:limit])
        yield Span(start, done, stop, splits_bar)
        done = stop


def cut_span(encoding: Encoding, song: Tokens, signatures: Tokens, span: Span) -> tuple[Window, int]:
    """A window of `cover_song`, and how many of its tokens are not new."""
    start, first_new, stop, splits_bar = span
    window = cut_window(encoding, song, signatures, start, stop, 0)
    if splits_bar:
        n_old_notes = int(encoding.ends_note[song[start:first_new]].sum())
        return window._replace(tokens=encoding.without_notes(window.tokens, n_old_notes)), 0
    return window, len(encoding.excerpt(song, start, first_new)) if first_new > start else 0


def cut_window(
    encoding: Encoding, song: Tokens, signatures: Tokens, start: int, stop: int, shift: int
) -> Window:
    """`song[start:stop]`, with its pitched notes moved by `shift` semitones, or as far as they can go."""
    tokens = encoding.excerpt(song, start, stop + 1 if song[stop] == END_OF_SONG else stop)
    lowest_token = encoding.first[Kind.PITCH]
    if shift:
        pitched = ((tokens >= lowest_token) & (tokens < lowest_token + 128)).nonzero()[0]
        pitches = tokens[pitched]
        if len(pitches):
            shift = (
                min(shift, lowest_token + 127 - int(pitches.max()))
                if shift > 0
                else max(shift, lowest_token - int(pitches.min()))
            )
        tokens[pitched] = pitches + shift

    first, last = signatures[:, 0].searchsorted((start + 1, stop))
    _, keys, meters, tempos = signatures[first - 1 : last].T.tolist()
    key, meter = _constant(keys), _constant(meters)
    return Window(tokens, UNKNOWN if key == UNKNOWN else int(key + shift) % 12, meter, tempos)


def window_at(
    encoding: Encoding,
    song: Tokens,
    signatures: Tokens,
    where: float,
    max_tokens: int,
    max_beats: int,
    shift: int = 0,
    whole_bars: bool = False,
) -> Window:
    """With `whole_bars` it holds the same notes in whatever order a model writes a bar."""
    start, stop = place_window(encoding, song, where, max_tokens, max_beats)
    stop = to_bar_line(encoding, song, start, stop, later=False) if whole_bars else stop
    return cut_window(encoding, song, signatures, start, stop, shift)


def whole_window(encoding: Encoding, song: Song) -> Window:
    return cut_window(encoding, song.tokens, song.signatures, 1, len(song.tokens) - 1, 0)


def _constant(values: list[int]) -> int:
    return values[0] if min(values) == max(values) else UNKNOWN
