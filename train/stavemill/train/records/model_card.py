"""A published run's README: what the run itself records, then what only its owner can say."""

from collections.abc import Sequence
from shlex import quote
from typing import Any

from stavemill.common.tables import markdown_table, markdown_text
from stavemill.model.runs import Run

CARD_FILE = "README.md"
_NOT_STATED = """\
## Data, licence and limits

The publisher has not said what music this model learnt from, under what licence its weights may be used, or what it
does badly."""


def model_card(run: Run, step: int, metrics: Sequence[dict[str, Any]], own_text: str | None) -> str:
    """`step` is that of the published weights."""
    settings, name = run.settings, quote(run.name)
    facts = [
        ("Parameters", run.n_parameters),
        ("Layers, width and heads", f"{settings.layers}, {settings.width} and {settings.heads}"),
        ("Window", f"{settings.context:,} tokens or {settings.context_beats} beats"),
        ("Encoding", run.encoding.name),
        ("Follows chords, densities, ranges and forms", "yes" if settings.lanes else "no"),
        ("Accompanies and rewrites", "yes" if settings.fill else "no"),
        ("Weights", f"those of step {step:,} of {settings.steps:,}, {settings.recipe} recipe, in float16"),
    ]
    facts += [
        ("Bits a note on its validation songs", f"{row['valid_bits_per_note']:.3f}")
        for row in metrics
        if row["step"] == step and "valid_bits_per_note" in row
    ]
    controls = [(each, "; ".join(run.vocabulary.in_order(each))) for each in run.vocabulary.choices]
    lineage = [(each.run, each.n_songs, each.subset, each.manifest_sha256) for each in run.lineage]
    parts = [
        f"# {markdown_text(run.name)}",
        "A transformer that writes symbolic music, trained with stavemill.",
        f"```console\n$ train generate {name}\n$ train run --init {name}\n$ train score --run {name} FILE\n```",
        (own_text or _NOT_STATED).strip(),
        "## The model",
        markdown_table(["Property", "Value"], facts),
        "## Controls",
        markdown_table(["Control", "Values"], controls) if controls else "It has none.",
        "## Training runs",
        "Each run began from the weights of the one above it."
        if lineage[1:]
        else "It began from random weights.",
        markdown_table(["Run", "Training songs", "Subset", "SHA-256 of the dataset's manifest"], lineage),
    ]
    return "\n\n".join(parts) + "\n"
