"""The paper's Table 3, from the stored ratings."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from stavemill.common import StavemillError
from stavemill.common.tables import Table
from stavemill.evaluate.estimates import Estimate, estimate, format_estimate
from stavemill.evaluate.report import MODEL_HEADER, model_cells
from stavemill.studio.listening.ratings import CRITERIA, DEFAULT_PATH, REAL_MUSIC, Marks, RatedRun, Ratings

_Path = str | os.PathLike[str]


@dataclass(frozen=True)
class Opinions:
    run: RatedRun
    n_listeners: int
    n_ratings: int
    scores: dict[str, Estimate]
    """The mean opinion score, from 1 to 5, for each criterion."""
    n_unfinished: int


def listening_results(path: _Path = DEFAULT_PATH, runs: Sequence[_Path] = ()) -> list[Opinions]:
    """The mean opinion scores of each rated run, and of the real music.

    Args:
        path: The listening test's SQLite file.
        runs: Report only these runs, by folder or by name. By default all that have a rating.
    """
    if not Path(path).is_file():
        raise StavemillError(
            f"There are no ratings in {path}. Run `train studio` and take the listening test."
        )
    store = Ratings(Path(path))
    return opinions_in(store, [key for run in runs for key in _ids_of(run, store)] if runs else None)


def _ids_of(run: _Path, store: Ratings) -> list[str]:
    """A run is known by its weights or, once its folder is gone, by its name."""
    from stavemill.model.checkpoints import weights_id
    from stavemill.model.runs import open_run

    stored = store.runs()
    try:
        keys = [key for key in [weights_id(open_run(run).weights())] if key in stored]
        problem = f"{os.fspath(run)}, with the weights that it has now, is not in {store.path}."
    except StavemillError:
        keys = [key for key, each in stored.items() if each.name == Path(run).name]
        problem = f"{os.fspath(run)} is neither a run nor the name of one in {store.path}."
    if not keys:
        names = ", ".join(each.name for each in stored.values())
        raise StavemillError(f"{problem} Name no run to see all that it has: {names}.")
    return keys


def opinions_in(store: Ratings, run_ids: Collection[str] | None) -> list[Opinions]:
    listeners = [listener for listener in store.listeners().values() if listener.marks]
    samples, results = store.samples(), []
    for run in sorted(store.runs().values(), key=lambda run: run.id == REAL_MUSIC):
        if run_ids is not None and run.id not in (*run_ids, REAL_MUSIC):
            continue
        own = {key for key, sample in samples.items() if sample.run == run.id}
        given = [listener for listener in listeners if own.intersection(listener.samples)]
        ratings = [[marks for key, marks in listener.marks.items() if key in own] for listener in given]
        if any(ratings):
            results.append(
                Opinions(
                    run,
                    n_listeners=len([each for each in ratings if each]),
                    n_ratings=sum(map(len, ratings)),
                    scores={criterion: _mean_opinion(ratings, criterion) for criterion in CRITERIA},
                    n_unfinished=len([each for each in given if not each.is_finished(samples)]),
                )
            )
    return results


def _mean_opinion(ratings_by_listener: list[list[Marks]], criterion: str) -> Estimate:
    by_listener = [[marks[criterion] for marks in each if criterion in marks] for each in ratings_by_listener]
    pooled = estimate(mark for marks in by_listener for mark in marks)
    # One person's ratings are not independent: where listeners disagree, their spread sets the interval.
    between = estimate(fmean(marks) for marks in by_listener if marks).margin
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
        if run.id == REAL_MUSIC:
            model = [name, *("-" for _ in model[1:])]
        scores = (format_estimate(each.scores[criterion]) for criterion in CRITERIA)
        rows.append([*model, *scores, str(each.n_listeners), str(each.n_ratings), str(each.n_unfinished)])
    criteria = ["Coherence", "Harmony", "Arrangement", "Condition adherence", "Overall"]
    header = [*MODEL_HEADER, *criteria, "Listeners", "Ratings", "Unfinished"]
    note = (
        "Mean ratings from 1 to 5, with 95% intervals. Unfinished: the listeners who have begun a test with this row "
        "in it, and not ended it. The ratings that they gave are counted."
    )
    return Table("Table 3. Listening test", header, rows, note if rows else "Nobody has rated a sample yet.")
