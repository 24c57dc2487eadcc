"""An evaluation as tables, Markdown, LaTeX or JSON."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from stavemill.common.tables import Table, latex, markdown
from stavemill.evaluate.estimates import Estimate, format_estimate
from stavemill.evaluate.measures.two_sample import MIN_PIECES
from stavemill.evaluate.results import Adherence, Copying, Evaluation, GroundTruth, Quality, RunResult
from stavemill.tokenize.controls import CONTROLS, control_named

MODEL_HEADER = ["Model", "Instrument", "Genre", "Size", "Training songs"]


def to_json(evaluation: Evaluation) -> str:
    """Every field of an evaluation, as `train evaluate --json` prints them."""
    return json.dumps(asdict(evaluation), indent=2, default=str)


def to_markdown(evaluation: Evaluation) -> str:
    """An evaluation's tables in Markdown.

    Args:
        evaluation: What `evaluate_runs` returned.
    """
    return markdown(to_tables(evaluation))


def to_latex(evaluation: Evaluation) -> str:
    """An evaluation's tables in LaTeX, for the booktabs package."""
    return latex(to_tables(evaluation))


def to_tables(evaluation: Evaluation) -> list[Table]:
    tables = [
        _table_2(evaluation),
        _loss(evaluation),
        _likeness(evaluation),
        _adherence(evaluation),
        _plans(evaluation),
    ]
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


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def _loss(evaluation: Evaluation) -> Table:
    rows = []
    for run in evaluation.runs:
        bits = Estimate(run.bits_per_note, run.bits_per_note_margin, run.n_held_out_songs)
        figure = "not measured" if bits.mean is None else format_estimate(bits, digits=3)
        counts = [f"{run.n_held_out_songs:,}", f"{run.n_held_out_notes:,}"]
        rows.append([run.name, *counts, figure, _number(run.balanced_bits_per_note)])
    note = "Every run is scored on the same notes, from songs that none of them trained on."
    if not any(run.n_held_out_songs for run in evaluation.runs):
        note = "These runs have no held-out song in common. Give --data one dataset to compare them on."
    return Table(
        "Held-out loss", ["Model", "Songs", "Notes", "Bits per note", "Mean over genres"], rows, note
    )


def _copying_cells(copying: Copying | None) -> list[str]:
    if copying is None:
        return ["-", "-", "-"]
    searched = f"{copying.n_songs_searched:,}"
    shares = [share for share in copying.shares if share is not None]
    figures = [_cell(copying.share), f"{100 * max(shares):.0f}" if shares else "-"]
    if not copying.n_songs_missing:
        return [*figures, searched]
    bounds = [f"at least {figure}" if shares else "not measured" for figure in figures]
    return [*bounds, f"{searched} of {copying.n_songs_searched + copying.n_songs_missing:,}"]


def _likeness(evaluation: Evaluation) -> Table:
    named = [*_rows(evaluation), *((folder.path, folder) for folder in evaluation.folders)]
    rows = [
        [
            name,
            _cell(row.told_apart) if row.told_apart else "-",
            "-" if row.frechet_distance is None else f"{row.frechet_distance:.2f}",
            _cell(row.quality.repeated_bars),
            _cell(row.quality.bar_groove_consistency),
            *_copying_cells(row.copying),
            _cell(borrowed) if (borrowed := getattr(row, "borrowed", None)) and borrowed.mean else "-",
        ]
        for name, row in named
    ]
    header = [
        "Model", "Told apart (%)", "Fréchet distance", "Repeated bars (%)", "Groove by real bars (%)",
        "Copied (%)", "Most copied (%)", "Songs searched", "Borrowed (%)",
    ]  # fmt: skip
    notes = []
    if any(row.told_apart for _, row in named):
        notes.append(
            "Told apart is how often a classifier tells the pieces from held-out songs; 50 is perfect."
        )
    elif evaluation.runs:
        notes.append(f"Telling samples from held-out songs takes {MIN_PIECES} different pieces of each.")
    if any(row.frechet_distance is not None for _, row in named):
        notes.append(
            "The Fréchet distance from held-out songs is in builtin's embeddings: compare it with the ground "
            "truth's, and not with published FMD figures."
        )
    if any(row.copying for _, row in named):
        notes.append("Copied is the share of a piece that lies in 16-onset passages of the training songs.")
    if any(cells[-1] != "-" for cells in rows):
        notes.append(
            "Borrowed is the share of a piece that repeats held-out songs, as a prompt does. "
            "Every other figure leaves that out."
        )
    for run in evaluation.runs:
        if run.copying and run.copying.n_songs_missing:
            notes.append(
                f"Some songs that {run.name} or its base trained on are in no dataset at hand: "
                "put their dataset back where it was, or name it with --data."
            )
    for folder in evaluation.folders:
        against = (
            f"is compared with {folder.data}."
            if folder.data
            else "needs --data for copying and told apart, and to leave out what it repeats of held-out songs."
        )
        notes.append(f"{folder.path} {against}")
    return Table("Likeness to real music, and copying", header, rows, " ".join(notes))


def _title(measure: str) -> str:
    return control_named(measure).title


def _adherence(evaluation: Evaluation) -> Table:
    rows = [
        [
            run.name,
            _title(measure),
            *(format_estimate(value) for value in (each.asked, each.unasked, each.real)),
            f"{each.asked.mean / each.real.mean:.2f}"
            if each.asked and each.asked.mean is not None and each.real and each.real.mean
            else "-",
        ]
        for run in evaluation.runs
        for measure, each in run.adherence.items()
    ]
    notes = [
        "Nothing is masked or forced, except that a run with lanes is given each bar's meter and tempo.",
        "Unconditional is the same run, asked for nothing.",
        "With expression, the classifier also hears dynamics, tempo and mode.",
    ]
    for truth in {truth.data: truth for truth in evaluation.ground_truths}.values():
        if found := truth.classifier:
            notes.append(
                f"The genre classifier of {truth.data} gets {format_estimate(found.accuracy)} of held-out "
                f"music right, balanced over {len(found.by_genre)} genres; chance is {found.chance:.2f}."
            )
        else:
            notes.append(f"{truth.data} has too few songs with a genre to train a genre classifier.")
    unjudged = {
        control: None
        for run in evaluation.runs
        for control in run.controls
        if control not in {*CONTROLS, *run.adherence} and evaluation.options.controls is None
    }
    notes += [f"Too few songs share two values of {control} to train its classifier." for control in unjudged]
    header = ["Model", "Measure", "Asked", "Unconditional", "Real scores", "Asked / real"]
    return Table("Adherence, with every aid off", header, rows, " ".join(notes))


def _plans(evaluation: Evaluation) -> Table:
    rows = [
        [run.name, _title(measure), format_estimate(each.unaided), format_estimate(each.by_default)]
        for run in evaluation.runs
        for measure, each in run.plans.items()
    ]
    note = (
        "Each sample is like eight bars of a held-out song, with a cadence and one part's density asked for. "
        "What is found again is what the chord and key finders hear, which no constraint consults."
    )
    return Table(
        "Adherence to held-out plans", ["Model", "Measure", "Constraints off", "By default"], rows, note
    )


def _by_genre(run: RunResult) -> Table:
    asked = {
        measure: None
        for genre in run.by_genre.values()
        for measure, each in genre.adherence.items()
        if each.asked
    }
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
    return Table(f"{run.name} by genre", [*header, *(f"{_title(measure)}, asked" for measure in asked)], rows)
