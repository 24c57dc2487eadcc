"""The paper's Table 3, from the stored ratings."""

import os
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from stavemill.common import StavemillError
from stavemill.common.tables import Table
from stavemill.evaluate.estimates import Estimate, estimate, format_estimate
from stavemill.evaluate.report import MODEL_HEADER, model_cells
from stavemill.studio.ratings import CRITERIA, DEFAULT_PATH, RatedRun, Ratings


@dataclass(frozen=True)
class Opinions:
    run: RatedRun
    n_listeners: int
    n_ratings: int
    scores: dict[str, Estimate]
    """The mean opinion score, from 1 to 5, for each criterion."""


def listening_results(path: str | os.PathLike[str] = DEFAULT_PATH) -> list[Opinions]:
    """What listeners said of each run that has a rating."""
    if not Path(path).is_file():
        raise StavemillError(
            f"There are no ratings in {path}. Run `train studio` and take the listening test."
        )
    store = Ratings(Path(path))
    return [
        Opinions(
            run,
            n_listeners=len({rating["listener"] for rating in ratings}),
            n_ratings=len(ratings),
            scores={criterion: _mean_opinion(ratings, criterion) for criterion in CRITERIA},
        )
        for run in store.runs()
        if (ratings := store.of_run(run.id))
    ]


def _mean_opinion(ratings: list[dict[str, Any]], criterion: str) -> Estimate:
    by_listener = defaultdict(list)
    for rating in ratings:
        if rating[criterion] is not None:
            by_listener[rating["listener"]].append(rating[criterion])
    pooled = estimate(mark for marks in by_listener.values() for mark in marks)
    # One person's ratings are not independent: where listeners disagree, their spread sets the interval.
    between = estimate(map(fmean, by_listener.values())).margin
    if pooled.margin is None or between is None:
        return pooled
    return replace(pooled, margin=max(pooled.margin, between))


def table_3(results: list[Opinions]) -> Table:
    names = [each.run.name for each in results]
    rows = []
    for each in results:
        run = each.run
        name = run.name if names.count(run.name) == 1 else f"{run.name} ({run.id[:6]})"
        model = model_cells(name, run.controls, run.n_parameters, run.n_training_songs)
        scores = (format_estimate(each.scores[criterion]) for criterion in CRITERIA)
        rows.append([*model, *scores, str(each.n_listeners), str(each.n_ratings)])
    criteria = ["Coherence", "Harmony", "Arrangement", "Condition adherence", "Overall"]
    note = "Mean ratings from 1 to 5, with 95% intervals." if rows else "Nobody has rated a sample yet."
    return Table("Table 3. Listening test", [*MODEL_HEADER, *criteria, "Listeners", "Ratings"], rows, note)
