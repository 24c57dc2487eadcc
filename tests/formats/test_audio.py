import io
import wave

import numpy as np
import pytest

from stavemill.common import StavemillError
from stavemill.formats import audio, to_midi, to_wav
from stavemill.score import Pedal, Score, Tempo, Track

pytestmark = pytest.mark.skipif(not audio.can_render_audio(), reason="needs FluidSynth and a SoundFont")
RATE = 8000
ORGAN = 19


def loudness(samples, start_seconds, stop_seconds):
    return samples[int(start_seconds * RATE) : int(stop_seconds * RATE)].std()


def test_a_wav_file_holds_the_whole_piece():
    with wave.open(io.BytesIO(to_wav(Score.from_notes(1, [1], 2, 69, tempos=(Tempo(0, 60),))))) as file:
        assert (file.getnchannels(), file.getsampwidth(), file.getframerate()) == (2, 2, 44_100)
        assert 3 <= file.getnframes() / 44_100 < 8


def test_every_part_sounds_however_many_tracks_and_programs_there_are():
    tracks = [Track(program % 18) for program in range(300)]
    score = Score.from_notes(1, np.arange(300) % 18, 1, 72, range(300), tracks, velocity=110)
    samples = audio.render(score, RATE)
    assert len(samples) >= 9 * RATE
    # The last sound is in the second pass, and is just as it is alone.
    alone = audio.render(score.select(score.program == 17), RATE)
    assert loudness(samples, 8.7, 9) == pytest.approx(loudness(alone, 8.7, 9), rel=0.3)
    assert min(loudness(samples, beat / 2, beat / 2 + 0.2) for beat in range(18)) > 30


def test_a_note_is_held_by_the_pedal_and_is_not_cut_by_the_end_of_its_double():
    def late_loudness(*notes, **details):
        return loudness(
            audio.render(Score.from_notes(1, *notes, [Track(ORGAN)] * 2, **details), RATE), 2.3, 2.5
        )

    held = late_loudness([0], 6, 69, 0)
    assert late_loudness([0], 1, 69, 0) < held / 10
    assert late_loudness([0], 1, 69, 0, pedals=(Pedal(0, 0, 6),)) == pytest.approx(held, rel=0.05)
    assert late_loudness([0, 1], [6, 1], 69, [0, 1]) > held / 2


def test_audio_that_stops_early_is_an_error(monkeypatch):
    monkeypatch.setattr(audio, "to_midi", lambda score: to_midi(score.select(score.onset == 0)))
    with pytest.raises(StavemillError, match=r"played only .* of a piece of 20\.5 s"):
        audio.render(Score.from_notes(1, [0, 40], 1, 60), RATE)


def test_a_piece_of_many_hours_is_refused_at_once():
    with pytest.raises(StavemillError, match="limited to 2"):
        to_wav(Score.from_notes(1, [100_000], 1, 60))


def test_a_loud_piece_is_turned_down_and_not_clipped():
    pitch, track = np.divmod(np.arange(120), 10)
    tracks = [Track(program) for program in range(56, 66)]
    samples = audio.render(Score.from_notes(1, 0, 2, 48 + 2 * pitch, track, tracks, velocity=127), RATE)
    assert 1 <= np.count_nonzero(np.abs(samples.astype(int)) >= 2**15 - 1) <= 2
