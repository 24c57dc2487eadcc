"""An evaluation as tables, Markdown or JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from stavemill.common.tables import Table, markdown
from stavemill.evaluate.estimates import Estimate, format_estimate
from stavemill.evaluate.results import Adherence, Copying, Evaluation, GroundTruth, Quality, RunResult

_MEASURES = {
    "instrument_precision": "Instrument precision",
    "instrument_recall": "Instrument recall",
    "genre": "Genre",
    "key": "Key",
    "time_signature": "Time signature",
    "tempo": "Tempo",
}
MODEL_HEADER = ["Model", "Instrument", "Genre", "Size", "Training songs"]


def to_json(evaluation: Evaluation) -> str:
    return json.dumps(asdict(evaluation), indent=2, default=str)


def to_markdown(evaluation: Evaluation) -> str:
    return markdown(to_tables(evaluation))


def to_tables(evaluation: Evaluation) -> list[Table]:
    tables = [_table_2(evaluation), _beyond_table_2(evaluation), _adherence(evaluation)]
    tables += [_by_genre(run) for run in evaluation.runs]
    tables += [
        Table(
            f"Left out of {folder.path}", ["File", "Reason"], [list(row) for row in folder.unreadable.items()]
        )
        for folder in evaluation.folders
    ]
    return [_without_empty_columns(table) for table in tables if table.rows]


def _without_empty_columns(table: Table) -> Table:
    columns = [column for column in zip(table.header, *table.rows, strict=True) if set(column[1:]) != {"-"}]
    header, *rows = map(list, zip(*columns, strict=True))
    return Table(table.title, header, rows, table.note)


def model_cells(name: str, controls: Sequence[str], n_parameters: int, n_training_songs: int) -> list[str]:
    """The columns that open a row of the paper's Tables 2 and 3."""
    marks = ["yes" if control in controls else "no" for control in ("instrument", "genre")]
    return [name, *marks, f"{n_parameters / 1e6:.2f}M", f"{n_training_songs:,}"]


def _rows(evaluation: Evaluation) -> Iterator[tuple[str, RunResult | GroundTruth]]:
    """Each dataset's runs and then its ground truth, as in the paper."""
    several_folders = len({truth.data for truth in evaluation.ground_truths}) > 1
    for index, truth in enumerate(evaluation.ground_truths):
        yield from ((run.name, run) for run in evaluation.runs if run.ground_truth == index)
        yield f"Ground truth ({f'{truth.data}, ' if several_folders else ''}{truth.subset})", truth


def _cell(value: Estimate, scale: float = 100) -> str:
    figure = format_estimate(value, scale)
    return f"{figure} ({value.n_undefined} undefined)" if value.n_undefined else figure


def _quality_cells(quality: Quality) -> list[str]:
    entropy = quality.pitch_class_entropy
    figures = [_cell(entropy, 1), _cell(quality.scale_consistency), _cell(quality.groove_consistency)]
    return [str(entropy.n + entropy.n_undefined), *figures]


def _table_2(evaluation: Evaluation) -> Table:
    rows = []
    for name, row in [*_rows(evaluation), *((folder.path, folder) for folder in evaluation.folders)]:
        model = [name, *"----"]
        if isinstance(row, RunResult):
            model = model_cells(name, row.controls, row.n_parameters, row.n_training_songs)
        rows.append([*model, *_quality_cells(row.quality)])
    note = "Means with 95% intervals, on the first 64 beats. A piece is left out where a metric is undefined."
    if evaluation.runs:
        note += f" Ground truth is the {evaluation.options.split} split, and closer to it is better."
    header = [
        *MODEL_HEADER,
        "Pieces",
        "Pitch class entropy",
        "Scale consistency (%)",
        "Groove consistency (%)",
    ]
    return Table("Table 2. Objective evaluation", header, rows, note)


def _copying_cells(copying: Copying | None) -> list[str]:
    shares = [share for share in copying.shares if share is not None] if copying else []
    return [_cell(copying.share) if copying else "-", f"{100 * max(shares):.0f}" if shares else "-"]


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _beyond_table_2(evaluation: Evaluation) -> Table:
    rows = []
    for name, row in _rows(evaluation):
        bits = (row.bits_per_note, row.balanced_bits_per_note) if isinstance(row, RunResult) else (None, None)
        groove = _cell(row.quality.bar_groove_consistency)
        rows.append([name, *map(_number, bits), groove, *_copying_cells(row.copying)])
    for folder in evaluation.folders:
        rows.append([folder.path, "-", "-", _cell(folder.quality.bar_groove_consistency), "-", "-"])
    header = [
        "Model", "Bits per note", "Mean over genres", "Groove by real bars (%)",
        "Copied (%)", "Most copied (%)",
    ]  # fmt: skip
    note = "Copied is the share of a piece that lies in 16-onset passages of the training songs."
    return Table("Held-out loss, real bars and copying", header, rows, note if evaluation.runs else "")


def _adherence(evaluation: Evaluation) -> Table:
    rows = [
        [run.name, label, *(format_estimate(value) for value in (each.asked, each.unasked, each.real))]
        for run in evaluation.runs
        for measure, label in _MEASURES.items()
        if (each := run.adherence.get(measure))
    ]
    notes = ["Unconditional is the same run, asked for nothing."]
    for truth in {truth.data: truth for truth in evaluation.ground_truths}.values():
        if found := truth.classifier:
            notes.append(
                f"The genre classifier of {truth.data} gets {format_estimate(found.accuracy)} of held-out "
                f"music right, balanced over {len(found.by_genre)} genres; chance is {found.chance:.2f}."
            )
        else:
            notes.append(f"{truth.data} has too few songs with a genre to train a genre classifier.")
    header = ["Model", "Measure", "Asked", "Unconditional", "Real scores"]
    return Table("Adherence, with the instrument mask off", header, rows, " ".join(notes))


def _by_genre(run: RunResult) -> Table:
    asked = [
        measure
        for measure in _MEASURES
        if any(
            measure in genre.adherence and genre.adherence[measure].asked for genre in run.by_genre.values()
        )
    ]
    nothing = Adherence(None, Estimate(None, None, 0))
    rows = []
    for name, genre in run.by_genre.items():
        heard = genre.adherence.get("genre", nothing)
        values = [
            heard.real,
            heard.unasked,
            *(genre.adherence.get(measure, nothing).asked for measure in asked),
        ]
        means = ["-" if value is None or value.mean is None else f"{value.mean:.2f}" for value in values]
        rows.append([name, str(genre.n_songs), _number(genre.loss), _number(genre.bits_per_note), *means])
    header = ["Genre", "Songs", "Loss", "Bits per note", "Classifier on real", "Share of unconditional"]
    return Table(
        f"{run.name} by genre", [*header, *(f"{_MEASURES[measure]}, asked" for measure in asked)], rows
    )
