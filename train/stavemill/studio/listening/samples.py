"""What listeners hear: five samples of each run."""

from collections.abc import Mapping, Sequence
from itertools import cycle, islice

from stavemill.generate import Request
from stavemill.generate.generator import OnProgress
from stavemill.studio.lineups import LINEUPS, Lineup, playable_lineups
from stavemill.studio.listening.ratings import RatedRun, Ratings
from stavemill.studio.models import Model
from stavemill.tokenize.controls import CONTROLS

SAMPLES_PER_RUN = 5
SAMPLE_BEATS = 64
"""The length of the paper's samples, whatever a run's context."""

Condition = dict[str, tuple[str, ...]]


def listening_conditions(choices: Mapping[str, Sequence[str]], count: int) -> list[Condition]:
    """What the listening test asks of a run. Runs that know the same values of a control get the same."""
    genres, instruments = choices.get("genre", ()), choices.get("instrument", ())
    own = {name: values for name, values in choices.items() if values and name not in CONTROLS}
    lineups = playable_lineups(instruments) if instruments else list(LINEUPS)
    lineups = lineups or [Lineup(name, "", (name,)) for name in instruments]
    lineups.sort(key=lambda lineup: lineup.genre not in genres)
    spare_genres = cycle(sorted(genres, key=lambda genre: genre in {lineup.genre for lineup in lineups}))
    conditions = []
    for index, lineup in enumerate(islice(cycle(lineups), count)):
        condition: Condition = {}
        if genres:
            condition["genre"] = (lineup.genre if lineup.genre in genres else next(spare_genres),)
        if instruments:
            condition["instrument"] = lineup.instruments
        conditions.append(condition | {name: (values[index % len(values)],) for name, values in own.items()})
    return conditions


def add_samples(model: Model, ratings: Ratings, on_progress: OnProgress) -> None:
    run = model.run
    conditions = listening_conditions(model.generator.choices, SAMPLES_PER_RUN)
    # No decoding constraints: with them, every run would play just the instruments asked for.
    request = Request(seed=0, beats=SAMPLE_BEATS, aids=False)
    samples = model.generator.generate_each(conditions, request, on_progress)
    controls, encoding = tuple(run.settings.controls), run.encoding
    ratings.add_run(
        RatedRun(
            model.id,
            run.name,
            controls,
            encoding.name,
            run.n_parameters,
            run.n_training_songs,
            dict(encoding.options),
        ),
        [
            (condition, sample.tokens.tolist(), sample.record)
            for condition, sample in zip(conditions, samples, strict=True)
        ],
    )
