"""Writing MusPy JSON, MIDI and MusicXML, and reading JSON, MIDI and ABC, against MusPy and music21.

    python -m benchmarks.writing --corpus DIR

Each side starts from its own object in memory and writes to memory, and the times are CPU times. MusPy
writes MusicXML through music21, which is slow enough to get only the first few scores.
"""

import argparse
import gc
import io
import time
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import mido
import music21
import muspy
import numpy as np
import symusic

from stavemill import formats
from stavemill.formats.engraving.rhythm import note_values
from stavemill.formats.finding import find_scores
from stavemill.formats.writing import to_bytes
from stavemill.score import Score

READ_BACK = {
    name: suffix for name, suffix in formats.FORMAT_SUFFIX.items() if suffix in formats.SCORE_SUFFIXES
}


def cpu_ms(run: Callable[[Any], object], items: Sequence[Any]) -> list[float]:
    """The time for each item, or NaN where it raised."""
    note_values.cache_clear()
    gc.collect()
    times = []
    for item in items:
        start = time.process_time()
        try:
            run(item)
        except Exception:
            times.append(np.nan)
        else:
            times.append(1000 * (time.process_time() - start))
    return times


def compare(job: str, ours: list[float], peer: str, theirs: list[float]) -> None:
    """Means over the scores that the peer could do. A failure of ours shows as NaN."""
    done = ~np.isnan(theirs)
    mine, other = np.array(ours)[: len(theirs)][done].mean(), np.array(theirs)[done].mean()
    print(f"| {job} | {done.sum()} | {mine:.2f} | {peer} | {other:.2f} | {other / mine:.2f}x |", flush=True)


def note_counts(score: Score) -> Counter:
    times = ((ticks / score.resolution).tolist() for ticks in (score.onset, score.duration))
    return Counter(zip(*times, score.pitch.tolist(), score.sound.tolist(), strict=True))


def report_round_trips(scores: list[Score]) -> None:
    print("\n| Format | Scores | Read back to the same notes |\n|---|---|---|")
    for name, suffix in READ_BACK.items():
        again = (formats.read_bytes(to_bytes(score, suffix), f"score{suffix}") for score in scores)
        n_same = sum(note_counts(a) == note_counts(b) for a, b in zip(scores, again, strict=True))
        print(f"| {name} | {len(scores)} | {n_same} |")


def report_writing(scores: list[Score], n_slow: int) -> None:
    musics = [score.to_muspy() for score in scores]
    # A frozen collector spares the peers the cost of walking all these objects.
    gc.freeze()
    theirs = cpu_ms(lambda music: music.save_json(io.StringIO()), musics)
    compare("Write MusPy JSON", cpu_ms(formats.to_muspy_json, scores), "MusPy", theirs)
    texts = [formats.to_muspy_json(score) for score in scores]
    theirs = cpu_ms(lambda text: muspy.load_json(io.StringIO(text.decode())), texts)
    compare("Read MusPy JSON", cpu_ms(formats.read_muspy_json, texts), "MusPy", theirs)

    ours = cpu_ms(formats.to_midi, scores)
    compare(
        "Write MIDI", ours, "MusPy", cpu_ms(lambda music: music.to_mido().save(file=io.BytesIO()), musics)
    )
    files = [formats.to_midi(score) for score in scores]
    compare(
        "Write MIDI",
        ours,
        "symusic",
        cpu_ms(lambda s: s.dumps_midi(), [*map(symusic.Score.from_midi, files)]),
    )
    ours = cpu_ms(formats.read_midi, files)
    theirs = cpu_ms(lambda data: muspy.from_mido(mido.MidiFile(file=io.BytesIO(data))), files)
    compare("Read MIDI", ours, "MusPy", theirs)
    compare("Read MIDI", ours, "symusic", cpu_ms(symusic.Score.from_midi, files))

    def export(music: muspy.Music) -> bytes:
        return music21.musicxml.m21ToXml.GeneralObjectExporter(music.to_music21()).parse()

    ours = cpu_ms(formats.to_musicxml, scores)
    compare("Write MusicXML", ours, "MusPy with music21", cpu_ms(export, musics[:n_slow]))


def report_abc(n_tunes: int) -> None:
    files = sorted(Path(music21.__file__).parent.glob("corpus/ryansMammoth/*.abc"))
    tunes = [file.read_bytes() for file in files[:n_tunes]]
    theirs = cpu_ms(
        lambda tune: music21.converter.parseData(tune.decode(), format="abc").expandRepeats(), tunes
    )
    compare("Read ABC", cpu_ms(formats.read_abc, tunes), "music21", theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--scores", type=int, default=150)
    parser.add_argument("--slow-scores", type=int, default=6, help="how many of them music21 writes")
    parser.add_argument("--small", action="store_true", help="only show that it works")
    arguments = parser.parse_args()
    if arguments.small:
        arguments.scores, arguments.slow_scores = 3, 1
    warnings.simplefilter("ignore")
    paths = find_scores(arguments.corpus / "scores")
    order = np.random.default_rng(0).permutation(len(paths))[: arguments.scores]
    scores = [formats.read(paths[index]) for index in order]
    # Load every module before anything is timed.
    for suffix in READ_BACK.values():
        formats.read_bytes(to_bytes(formats.read_abc(b"K:C\nC"), suffix), f"score{suffix}")

    print(f"{len(scores)} scores, of {np.mean([len(score) for score in scores]):,.0f} notes on average\n")
    print("| Job | Scores | stavemill, ms | Peer | Peer, ms | Speed-up |\n|---|---|---|---|---|---|")
    report_writing(scores, arguments.slow_scores)
    report_abc(arguments.scores)
    report_round_trips(scores)


if __name__ == "__main__":
    main()
