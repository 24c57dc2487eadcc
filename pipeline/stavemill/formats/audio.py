"""Playing a score into audio, with FluidSynth."""

import io
import math
import os
import shutil
import subprocess
import sys
import tempfile
import wave
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from stavemill.common import StavemillError
from stavemill.formats.midi.writer import to_midi
from stavemill.score import DRUMS, Score, Track
from stavemill.score.pedal import sustained
from stavemill.score.ticks import at_resolution, to_seconds

SAMPLE_RATE = 44_100
MAX_HOURS = 2
SOUNDFONT_VARIABLE = "STAVEMILL_SOUNDFONT"
HOW_TO_GET_AUDIO = (
    "Audio needs FluidSynth and a General MIDI SoundFont. On Debian or Ubuntu, run "
    "`sudo apt install fluidsynth fluid-soundfont-gm`. On macOS, run `brew install fluid-synth`, and on "
    f"Windows `choco install fluidsynth`; then set {SOUNDFONT_VARIABLE} to an .sf2 file. "
    "`train studio` plays music without either."
)
# Uncompressed fonts come first: FluidSynth is slower to load an .sf3.
_SOUNDFONT_PLACES = (
    "/usr/share/sounds/sf2/default-GM.sf2",
    "/usr/share/sounds/sf2/FluidR3_GM.sf2",
    "/usr/share/soundfonts/default.sf2",
    "/usr/share/soundfonts/FluidR3_GM.sf2",
    f"{sys.prefix}/share/soundfonts/default.sf2",
    "/usr/share/sounds/sf3/default-GM.sf3",
)
_TIMEOUT_SECONDS = 600


def find_soundfont() -> Path | None:
    """The font that the environment names, or else the system's General MIDI font."""
    if chosen := os.environ.get(SOUNDFONT_VARIABLE):
        if not Path(chosen).is_file():
            raise StavemillError(
                f"{SOUNDFONT_VARIABLE} names {chosen}, which is not a file. Name an .sf2 or .sf3."
            )
        return Path(chosen).absolute()
    return next((path for path in map(Path, _SOUNDFONT_PLACES) if path.is_file()), None)


def can_render_audio() -> bool:
    return bool(shutil.which("fluidsynth") and find_soundfont())


def check_can_render_audio() -> None:
    if not can_render_audio():
        raise StavemillError(HOW_TO_GET_AUDIO)


def to_wav(score: Score) -> bytes:
    """The score as a 16-bit stereo WAV file, from its first tick until its last notes have rung out.

    Args:
        score: Any score.
    """
    return wav_bytes(render(score, SAMPLE_RATE), SAMPLE_RATE)


def wav_bytes(samples: NDArray[np.int16], sample_rate: int) -> bytes:
    """`samples` is [frames, channels]."""
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((samples.shape[1], 2, sample_rate, len(samples), "NONE", ""))
        file.writeframes(samples.reshape(-1).data)
    return buffer.getvalue()


def render(score: Score, sample_rate: int) -> NDArray[np.int16]:
    """[frames, 2], at a fixed gain unless that would clip."""
    check_can_render_audio()
    # FluidSynth strikes notes up to half a tick early, which can be heard at 12 ticks a quarter.
    score = _by_sound(sustained(at_resolution(score, 960)))
    seconds = float(to_seconds(score, score.end_tick))
    if seconds > MAX_HOURS * 3600:
        raise StavemillError(
            f"The piece lasts {seconds / 3600:.1f} hours, and audio is limited to {MAX_HOURS}. Split it into movements."
        )
    mix = np.zeros((math.ceil(seconds * sample_rate), 2), np.float32)
    # FluidSynth has 15 channels for pitched sounds and ignores ports, so more sounds take several passes.
    programs = sorted({track.program for track in score.tracks if not track.is_drum})
    in_pass = np.where(score.is_drum, 0, np.searchsorted(programs, score.program) // 15)
    for number in np.unique(in_pass):
        samples = _play(score.select(in_pass == number), sample_rate)
        if len(samples) > len(mix):
            mix = np.pad(mix, ((0, len(samples) - len(mix)), (0, 0)))
        mix[: len(samples)] += samples
    mix *= (2**15 - 1) / max(mix.max(initial=1), -mix.min(initial=-1))
    return np.rint(mix, out=mix).astype(np.int16)


def _by_sound(score: Score) -> Score:
    """A track for each sound, in which a key that is struck again takes over from the note before."""
    sounds, track = np.unique(score.sound, return_inverse=True)
    # Laying the keys end to end in time keeps them apart. The loudest of the notes that start together is last.
    key_start = (track * 128 + score.pitch) * (score.end_tick + 1)
    order = np.lexsort((score.velocity, key_start + score.onset))
    onset = (key_start + score.onset)[order]
    end = np.maximum.accumulate(onset + score.duration[order])
    end[:-1] = np.minimum(end[:-1], onset[1:])
    merged = Score.from_notes(
        score.resolution,
        score.onset[order],
        end - onset,
        score.pitch[order],
        track[order],
        [Track(0, True) if sound == DRUMS else Track(sound) for sound in sounds.tolist()],
        score.velocity[order],
        tempos=score.tempos,
        is_performance=True,  # Its MIDI then ends with the last note, and not with a bar.
    )
    return merged.select(merged.duration > 0)


def _play(score: Score, sample_rate: int) -> NDArray[np.float32]:
    soundfont = find_soundfont()
    seconds = float(to_seconds(score, score.end_tick))
    command = [
        "fluidsynth",
        "-n",
        "-i",
        "-q",
        "-g",
        "0.5",
        "-r",
        str(sample_rate),
        "-T",
        "raw",
        "-O",
        "float",
    ]
    # Load only the instruments that play, and never fall back on another font in silence.
    command += ["-E", "cpu", "-o", "synth.dynamic-sample-loading=1", "-o", "synth.default-soundfont="]
    with tempfile.TemporaryDirectory() as folder:
        midi, raw = Path(folder, "score.mid"), Path(folder, "score.raw")
        midi.write_bytes(to_midi(score))
        try:
            done = subprocess.run(
                [*command, "-F", str(raw), str(soundfont), str(midi)],
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS + seconds,
            )
        except subprocess.TimeoutExpired:
            raise StavemillError("FluidSynth did not finish. Ask for a shorter piece, or no audio.") from None
        # With a font that it cannot load, FluidSynth writes silence and exits with 0.
        if done.returncode or not raw.exists() or "SoundFont" in done.stderr:
            complaint = done.stderr.strip().partition("\n")[0]
            raise StavemillError(
                f"FluidSynth could not play the piece with {soundfont} ({complaint}). "
                f"Set {SOUNDFONT_VARIABLE} to a General MIDI .sf2 file."
            )
        samples = np.fromfile(raw, np.float32)
    n_frames = len(samples) // 2
    # Its clock counts whole milliseconds, and starts again at each change of tempo.
    if n_frames / sample_rate < 0.99 * seconds - 0.1:
        raise StavemillError(
            f"FluidSynth played only {n_frames / sample_rate:.1f} s of a piece of {seconds:.1f} s. "
            f"Check that {tempfile.gettempdir()} has room, or write MIDI instead."
        )
    return samples[: 2 * n_frames].reshape(-1, 2)
