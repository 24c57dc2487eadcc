"""A score as a notebook shows it: its piano roll, and a player."""

import base64
import html
import math

import numpy as np
from numpy.typing import NDArray

from stavemill.formats.audio import can_render_audio, render, wav_bytes
from stavemill.formats.piano_roll import piano_roll_png
from stavemill.score import Score
from stavemill.score.excerpts import excerpt
from stavemill.score.pedal import sustained
from stavemill.score.ticks import to_seconds, to_ticks

# The sound is stored in the notebook, at 3.5 MB a minute.
_SAMPLE_RATE = 22_050
_MOST_SECONDS = 60
_MOST_NOTES = 20_000
_LONGEST_RING_SECONDS = 8
_RELEASE_SECONDS = 0.05


def to_html(score: Score) -> str:
    """It holds no script, so it also shows in a notebook that is not trusted."""
    seconds = round(float(to_seconds(score, score.end_tick)))
    facts = [score.title, score.composer, f"{len(score):,} notes", f"{seconds // 60}:{seconds % 60:02}"]
    drawn = score.select(np.arange(len(score)) < _MOST_NOTES)
    beats = None
    if len(drawn) < len(score):
        beats = drawn.end_tick / score.resolution
        facts.append(f"the first {_MOST_NOTES:,} notes are drawn")
    roll = _data_url("image/png", piano_roll_png(drawn, beats))
    player = ""
    heard = excerpt(drawn, 0, math.ceil(to_ticks(score, _MOST_SECONDS)))
    if len(heard):
        if heard.end_tick < score.end_tick:
            facts.append("the player holds its opening")
        player = f'<audio controls src="{_data_url("audio/wav", _wav(heard))}"></audio>'
    caption = html.escape(" · ".join(filter(None, facts)))
    return (
        f'<div><p>{caption}</p><img alt="Piano roll" src="{roll}" style="max-width:100%"><br>{player}</div>'
    )


def _data_url(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def _wav(score: Score) -> bytes:
    sound = render(score, _SAMPLE_RATE).mean(axis=1) if can_render_audio() else _plain_tones(sustained(score))
    loudest = max(np.abs(sound).max(), 1)
    return wav_bytes((sound * (0.8 * 2**15 / loudest)).astype(np.int16)[:, None], _SAMPLE_RATE)


def _plain_tones(score: Score) -> NDArray[np.float64]:
    """Where FluidSynth is not installed: a plucked tone for every pitched note, and noise for every drum."""
    start = to_seconds(score, score.onset)
    length = np.minimum(to_seconds(score, score.onset + score.duration) - start, _LONGEST_RING_SECONDS)
    length = np.where(score.is_drum, 0.1, length) + _RELEASE_SECONDS
    time = np.arange(int(length.max() * _SAMPLE_RATE) + 1) / _SAMPLE_RATE
    sources = {-1: np.random.default_rng(0).uniform(-1, 1, len(time)) * np.exp(-30 * time)}
    sound = np.zeros(int(start.max() * _SAMPLE_RATE) + len(time))
    columns = (
        start * _SAMPLE_RATE,
        length * _SAMPLE_RATE,
        np.where(score.is_drum, -1, score.pitch),
        score.velocity,
    )
    for first, n_samples, pitch, velocity in np.stack(columns, axis=1).astype(np.int64).tolist():
        if pitch not in sources:
            phase = 2 * np.pi * 440 * 2 ** ((pitch - 69) / 12) * time
            sources[pitch] = (np.sin(phase) + 0.4 * np.sin(2 * phase) * np.exp(-3 * time)) * np.exp(-time)
        fade = np.minimum(time[:n_samples][::-1] / _RELEASE_SECONDS, 1)
        sound[first : first + n_samples] += velocity * sources[pitch][:n_samples] * fade
    return sound
