"""How well a run follows the plans of held-out songs: by itself, and with the decoding constraints."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from stavemill.dataset import Dataset
from stavemill.evaluate.estimates import estimate
from stavemill.evaluate.measures.adherence import check
from stavemill.evaluate.measures.harmony import chord_agreement, ends_on_tonic, key_of
from stavemill.evaluate.results import Options, PlanAdherence
from stavemill.evaluate.sampling import sampling_request
from stavemill.generate import Generator, Request
from stavemill.generate.planning.options import DENSITY_FACTORS
from stavemill.generate.planning.parts import density_class
from stavemill.score import Score
from stavemill.score.bars import bar_edges
from stavemill.score.excerpts import excerpt
from stavemill.tokenize.keys import REAL_KEYS
from stavemill.tokenize.labels import read_labels

_BARS, _CADENCE_BARS = 8, 2


def follow_plans(
    generator: Generator, dataset: Dataset, songs: pa.Table, options: Options
) -> dict[str, PlanAdherence]:
    """Nothing for a run without lanes."""
    requests = held_out_requests(generator, dataset, songs, options) if generator.has_lanes else []
    values: dict[str, dict[bool, list[float]]] = defaultdict(lambda: {False: [], True: []})
    for aids in (False, True):
        samples = generator.generate_all([replace(request, aids=aids) for request in requests])
        for request, sample in zip(requests, samples, strict=True):
            for measure, value in _measures(generator, request, sample.score):
                values[measure][aids].append(value)
    return {
        measure: PlanAdherence(estimate(its[False]), estimate(its[True])) for measure, its in values.items()
    }


def held_out_requests(
    generator: Generator, dataset: Dataset, songs: pa.Table, options: Options
) -> list[Request]:
    """Each asks for a piece like eight bars of a song, in their key, with a cadence and one part's density."""
    random, requests = np.random.default_rng(options.seed), []
    count = options.n_samples if options.n_plans is None else options.n_plans
    drawn = songs.take(np.resize(random.permutation(len(songs)), count))
    genres = read_labels("genre", drawn)
    for row, song in enumerate(dataset.decoded(drawn)):
        passage, controls = _passage(song, random), {}
        if known := [genre for genre in genres.of(row) if genre in generator.choices.get("genre", ())]:
            controls["genre"] = known
        if "key" in generator.choices and (key := key_of(passage)) is not None:
            controls["key"] = [REAL_KEYS[key]]
        density = {str(random.choice(passage.instruments)): str(random.choice(list(DENSITY_FACTORS)))}
        requests.append(
            replace(sampling_request(options), controls=controls, like=passage, density=density, ending=True)
        )
    return requests


def _passage(song: Score, random: np.random.Generator) -> Score:
    edges = bar_edges(song)
    sounding = np.unique(edges.searchsorted(song.onset, "right") - 1)
    first = int(random.choice(sounding[: max(len(sounding) - _BARS, 0) + 1]))
    return excerpt(song, int(edges[first]), int(edges[min(first + _BARS, len(edges) - 1)]))


def _measures(generator: Generator, request: Request, score: Score) -> Iterator[tuple[str, float]]:
    """All are read off the finished score. The last bars, which hold the cadence, count only as the ending."""
    assert request.like is not None and generator.sketchbook and isinstance(request.density, dict)
    yield from check({"instrument": tuple(request.like.instruments)}, score)
    ticks = bar_edges(request.like)
    n_bars = int(ticks.searchsorted(request.like.onset.max(), "right"))
    edges = ticks[: max(n_bars - _CADENCE_BARS, 0) + 1] / request.like.resolution
    tones_heard, named_alike = chord_agreement(request.like, score, float(edges[-1]))
    yield "root_and_third_heard", tones_heard
    yield "chord_found_again", named_alike
    for instrument, density in request.density.items():
        planned, played = (_notes_a_beat(each, instrument, edges) for each in (request.like, score))
        is_in_class = (
            played > 0 and density_class(played, generator.sketchbook.usual_density(instrument)) == density
        )
        yield "density_class", float(is_in_class) if planned else np.nan
    for key in request.controls.get("key", ()):
        yield "ends_on_tonic", float(ends_on_tonic(score, REAL_KEYS.index(key)))
        yield "key_found_again", float(key_of(score) == REAL_KEYS.index(key))


def _notes_a_beat(score: Score, instrument: str, edges: np.ndarray) -> float:
    """The mean over an instrument's parts, and the bars in which each plays. `edges` is in quarter notes."""
    rates = [
        np.histogram(score.onset[score.track == index] / score.resolution + 1e-9, edges)[0] / np.diff(edges)
        for index, track in enumerate(score.tracks)
        if track.instrument == instrument and len(edges) > 1
    ]
    playing = np.concatenate([[], *(each[each > 0] for each in rates)])
    return float(playing.mean()) if len(playing) else 0.0
