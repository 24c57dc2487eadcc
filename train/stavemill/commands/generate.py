"""`train generate`."""

import re
from collections.abc import Callable
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stavemill.common.cli import new_app
from stavemill.tokenize.controls import CONTROLS

app = new_app("Make music with a trained run.")


def split_names(typed: list[str], known: list[str]) -> tuple[str, ...]:
    """The names in values such as "piano,bass". A name with a comma of its own stays whole."""
    whole = [re.escape(name).replace(r"\ ", r"\s*") for name in known if "," in name]
    pattern = "|".join([*whole, r"[^,;\s][^,;]*"])
    return tuple(name for value in typed for name in re.findall(pattern, value, re.IGNORECASE) or [value])


def with_control_options(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer an option for each control, in place of the command's `**asked`."""
    argument, *others, _ = signature(command).parameters.values()
    options = [
        Parameter(
            name,
            Parameter.POSITIONAL_OR_KEYWORD,
            default=None,
            annotation=Annotated[
                list[str] | None,
                Option(
                    metavar="VALUE",
                    help=f"{control.hint} Repeat it for more." if control.takes_several else control.hint,
                ),
            ],
        )
        for name, control in CONTROLS.items()
    ]
    command.__signature__ = Signature([argument, *options, *others])  # type: ignore[attr-defined]
    return command


@app.command()
@with_control_options
def generate(
    run: Annotated[Path | None, Argument(help="A run folder. By default the newest under runs/.")] = None,
    n: Annotated[int, Option("-n", "--samples", help="How many samples.")] = 1,
    seed: Annotated[
        int | None, Option(help="The same seed gives the same music. By default a new one.")
    ] = None,
    beats: Annotated[
        int | None,
        Option(help="The length in quarter notes. By default up to 64, and the model may end sooner."),
    ] = None,
    temperature: Annotated[float, Option(help="Lower is safer, higher is wilder.")] = 1.0,
    top_k: Annotated[int, Option(help="Draw from only this many likeliest tokens; 0 for all.")] = 0,
    top_p: Annotated[float, Option(help="Draw from only the likeliest tokens that add up to this.")] = 1.0,
    guidance: Annotated[
        float | None, Option(help="1 is off; more follows the controls more strictly. By default 2.")
    ] = None,
    prompt: Annotated[Path | None, Option("--continue", metavar="FILE", help="A score to continue.")] = None,
    instrument_mask: Annotated[bool, Option(help="Allow only the instruments asked for.")] = True,
    format_names: Annotated[
        list[str] | None,
        Option("--format", metavar="NAME", help="midi, musicxml, muspy, png or wav. By default all."),
    ] = None,
    out: Annotated[Path, Option(metavar="DIR", help="Where the samples go.")] = Path("samples"),
    list_choices: Annotated[bool, Option("--choices", help="List what the run can be asked for.")] = False,
    **asked: list[str] | None,
) -> None:
    """Make music from nothing, from genres and instruments, or by continuing a score."""
    from dataclasses import replace

    from stavemill import formats
    from stavemill.formats.audio import HOW_TO_GET_AUDIO
    from stavemill.generate import Generator, Request
    from stavemill.generate.output import choose_formats, samples_folder, save_samples
    from stavemill.model.runs import open_run

    chosen_formats = choose_formats(format_names or ())
    opening = formats.read(prompt) if prompt else None
    opened = open_run(run)
    generator = Generator(opened)
    if list_choices:
        lines = [
            f"--{name.replace('_', '-')}: {'; '.join(values)}" for name, values in generator.choices.items()
        ]
        print("\n".join(lines) or f"{opened.name} has no controls.")
        return
    controls = {
        name: split_names(typed, generator.choices.get(name, [])) if CONTROLS[name].takes_several else typed
        for name, typed in asked.items()
        if typed
    }
    request = Request(
        controls=controls,
        n=n,
        seed=seed,
        beats=beats,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        guidance=guidance,
        mask_instruments=instrument_mask,
        prompt=opening,
    )
    # A folder that cannot be made should show before the sampling, not after it.
    samples_folder(out)
    samples = generator.generate(request)
    if prompt:
        samples = [replace(each, record=each.record | {"continued_file": prompt.name}) for each in samples]
    for sample, saved in zip(samples, save_samples(samples, out, chosen_formats), strict=True):
        score = sample.score
        first, *others = saved.files.values()
        also = f" (also {', '.join(path.suffix for path in others)})" if others else ""
        n_beats = score.end_tick / score.resolution
        print(
            f"{first}{also}: {len(score):,} notes in {n_beats:.0f} beats, on {', '.join(score.instruments)}"
        )
    print(f"The music is in {out.absolute()} (run {opened.name}, --seed {samples[0].record['seed']}).")
    if not format_names and "wav" not in chosen_formats:
        print(HOW_TO_GET_AUDIO)
