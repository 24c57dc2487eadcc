"""Playing a score into an audio file, with FluidSynth."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from stavemill.common import StavemillError, atomic_write
from stavemill.formats.midi.writer import to_midi
from stavemill.score import Score
from stavemill.score.ticks import at_resolution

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


def write_audio(score: Score, path: Path) -> None:
    """Write the score as a 16-bit stereo WAV file, which is whole or absent."""
    if not can_render_audio():
        raise StavemillError(HOW_TO_GET_AUDIO)
    soundfont = find_soundfont()
    with tempfile.TemporaryDirectory() as folder, atomic_write(path.absolute()) as partial:
        midi = Path(folder, "score.mid")
        # FluidSynth strikes notes up to half a tick early, which can be heard at 12 ticks a quarter.
        midi.write_bytes(to_midi(at_resolution(score, 960)))
        command = ["fluidsynth", "-n", "-i", "-q", "-g", "0.5", "-r", "44100", "-T", "wav", "-O", "s16"]
        # Load only the instruments that play, and never fall back on another font in silence.
        command += ["-o", "synth.dynamic-sample-loading=1", "-o", "synth.default-soundfont="]
        try:
            done = subprocess.run(
                [*command, "-F", str(partial), str(soundfont), str(midi)],
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise StavemillError(
                f"{path}: FluidSynth did not finish. Ask for fewer beats, or no audio."
            ) from None
        # With a font that it cannot load, FluidSynth writes silence and exits with 0.
        if done.returncode or not partial.exists() or "SoundFont" in done.stderr:
            complaint = done.stderr.strip().partition("\n")[0]
            raise StavemillError(
                f"{path}: FluidSynth could not play it with {soundfont} ({complaint}). "
                f"Set {SOUNDFONT_VARIABLE} to a General MIDI .sf2 file."
            )
