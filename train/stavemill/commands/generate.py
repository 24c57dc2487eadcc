"""`train generate`."""

import re
from functools import cached_property
from inspect import Parameter, Signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, CallbackParam, Context, Option
from typer.core import TyperCommand
from typer.main import get_command

from stavemill.common import StavemillError
from stavemill.common.cli import new_app

if TYPE_CHECKING:
    from stavemill.generate import Generator

_ASKED = "stavemill.controls"

app = new_app("Make music with a trained run.")


def split_names(typed: list[str], known: list[str]) -> tuple[str, ...]:
    """The names in values such as "piano,bass". A name with a comma of its own stays whole."""
    whole = [re.escape(name).replace(r"\ ", r"\s*") for name in known if "," in name]
    pattern = "|".join([*whole, r"[^,;\s][^,;]*"])
    return tuple(name for value in typed for name in re.findall(pattern, value, re.IGNORECASE) or [value])


def parse_bars(typed: str) -> tuple[int, int]:
    found = re.fullmatch(r"\s*(\d{1,9})\s*(?:(?:[-–—:]|\.\.|to)\s*(\d{1,9})\s*)?", typed)
    if not found:
        raise StavemillError(f"--bars takes one bar or a range, such as 5-8, not {typed!r}.")
    return int(found[1]), int(found[2] or found[1])


def _option_for(control: str) -> str:
    from stavemill.tokenize.controls import CONTROLS

    return f"--{control.replace('_', '-')}" if control in CONTROLS else f"--control {control}"


def _controls(
    asked: dict[str, list[str] | None], pairs: list[str], generator: "Generator"
) -> dict[str, list[str]]:
    from stavemill.tokenize.controls import control_named

    typed = {name: list(values) for name, values in asked.items() if values}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (equals and value.strip()):
            raise StavemillError(f"--control takes NAME=VALUE, such as mood=calm, not {pair!r}.")
        typed.setdefault("_".join(name.lower().replace("-", " ").split()), []).append(value)
    for name, values in typed.items():
        choices = generator.choices.get(name, [])
        if control_named(name, choices).takes_several:
            typed[name] = list(split_names(values, choices))
    return typed


class WithControlOptions(TyperCommand):
    """Has an option for each control. They are made on first use, so that other commands do not import the controls."""

    @cached_property
    def _control_options(self) -> list[Any]:
        from stavemill.tokenize.controls import CONTROLS

        def keep(context: Context, option: CallbackParam, values: list[str] | None) -> None:
            context.meta.setdefault(_ASKED, {})[option.name] = values

        def declare() -> None:
            """Typer makes options from a function's signature."""

        parameters = []
        for name, control in CONTROLS.items():
            hint = f"{control.hint} Repeat it for more." if control.takes_several else control.hint
            option = Option(None, metavar="VALUE", help=hint, callback=keep, expose_value=False)
            parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=option, annotation=list[str]))
        declare.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        holder = new_app("")
        holder.command()(declare)
        return list(get_command(holder).params)

    def get_params(self, ctx: Any) -> list[Any]:
        return [*self._control_options, *super().get_params(ctx)]


@app.command(cls=WithControlOptions)
def generate(
    context: Context,
    run: Annotated[
        str | None,
        Argument(help="A run folder, or builtin. By default the newest under runs/, or else builtin."),
    ] = None,
    control: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Any control, such as a column of your own.")
    ] = None,
    n: Annotated[int, Option("-n", "--samples", help="How many samples.")] = 1,
    seed: Annotated[
        int | None, Option(help="The same seed gives the same music. By default a new one.")
    ] = None,
    beats: Annotated[
        int | None,
        Option(help="The length in quarter notes, cut to whole bars. By default 16 bars."),
    ] = None,
    chords: Annotated[
        str | None, Option(metavar="BARS", help='Such as "C | Am | F G | C", repeated to fill the piece.')
    ] = None,
    no_chords: Annotated[bool, Option("--no-chords", help="Pass over a file's chord symbols.")] = False,
    density: Annotated[
        list[str] | None, Option(metavar="[PART=]CLASS", help="low, medium or high, such as piano=low.")
    ] = None,
    ranges: Annotated[
        list[str] | None, Option("--range", metavar="[PART=]LOW-HIGH", help="Such as cello=C2-G3.")
    ] = None,
    like: Annotated[
        Path | None, Option(metavar="FILE", help="A score whose plan a new piece takes, with new notes.")
    ] = None,
    form: Annotated[
        str | None, Option(metavar="LETTERS", help="Such as AABA: sections of --beats each.")
    ] = None,
    pickup: Annotated[bool, Option("--pickup", help="Open a new piece with a pickup.")] = False,
    temperature: Annotated[float, Option(help="Lower is safer, higher is wilder.")] = 1.0,
    top_k: Annotated[int, Option(help="Draw from only this many likeliest tokens; 0 for all.")] = 0,
    top_p: Annotated[
        float | None, Option(help="Draw from only the likeliest tokens that add up to this.")
    ] = None,
    guidance: Annotated[
        float | None,
        Option(help="1 is off; more follows the controls or the given notes more strictly."),
    ] = None,
    prompt: Annotated[Path | None, Option("--continue", metavar="FILE", help="A score to continue.")] = None,
    accompany: Annotated[
        Path | None, Option(metavar="FILE", help="A score to which to add a part for each --instrument.")
    ] = None,
    rewrite: Annotated[
        Path | None,
        Option(metavar="FILE", help="A score of which to write --bars again, for --instrument or all."),
    ] = None,
    bars: Annotated[str | None, Option(metavar="FIRST-LAST", help="Such as 5-8. A pickup is bar 0.")] = None,
    ending: Annotated[
        bool | None, Option(help="Close with a cadence. A new piece and a whole accompaniment do.")
    ] = None,
    instrument_mask: Annotated[bool, Option(help="Allow only the instruments asked for.")] = True,
    aids: Annotated[
        bool, Option(help="Enforce what was asked for, and keep each part to its limits.")
    ] = True,
    device: Annotated[str, Option(metavar="NAME", help="auto, cpu, mps, cuda or cuda:N.")] = "auto",
    format_names: Annotated[
        list[str] | None,
        Option("--format", metavar="NAME", help="midi, musicxml, muspy, png or wav. By default all."),
    ] = None,
    only_new: Annotated[
        bool, Option("--only-new", help="Write the new notes alone, lined up with your file.")
    ] = False,
    out: Annotated[Path, Option(metavar="DIR", help="Where the samples go.")] = Path("samples"),
    list_choices: Annotated[bool, Option("--choices", help="List what the run can be asked for.")] = False,
) -> None:
    """Make new music, or continue, accompany or rewrite a score."""
    from dataclasses import replace

    from stavemill import formats
    from stavemill.formats.audio import HOW_TO_GET_AUDIO
    from stavemill.generate import Generator, Request
    from stavemill.generate.output import choose_formats, samples_folder, save_samples

    chosen_formats = choose_formats(format_names or ())
    files = {"prompt": prompt, "accompany": accompany, "rewrite": rewrite, "like": like}
    scores: dict[str, Any] = {name: formats.read(path) for name, path in files.items() if path}
    request = Request(
        n=n,
        seed=seed,
        beats=beats,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        guidance=guidance,
        mask_instruments=instrument_mask,
        bars=None if bars is None else parse_bars(bars),
        ending=ending,
        aids=aids,
        chords=chords,
        use_chords=not no_chords,
        density=",".join(density or ()),
        ranges=",".join(ranges or ()),
        form=form,
        pickup=pickup,
        **scores,
    )
    generator = Generator(run, device)
    if list_choices:
        lines = [f"{_option_for(name)}: {'; '.join(values)}" for name, values in generator.choices.items()]
        lines += [f"--instrument, for a choir: {'; '.join(generator.voices)}"] if generator.voices else []
        print("\n".join(lines) or f"{generator.run.name} has no controls.")
        return
    request = replace(request, controls=_controls(context.meta[_ASKED], control or [], generator))
    # A folder that cannot be made should show before the sampling, not after it.
    samples_folder(out)
    samples = generator.generate(request)
    if path := prompt or accompany or rewrite:
        named = {"continued_file" if prompt else "given_file": path.name}
        samples = [replace(each, record=each.record | named) for each in samples]
    all_saved = save_samples(samples, out, chosen_formats, only_new)
    for saved in all_saved:
        score = saved.score
        first, *others = saved.files.values()
        also = f" (also {', '.join(path.suffix for path in others)})" if others else ""
        n_beats = score.end_tick / score.resolution
        print(
            f"{first}{also}: {len(score):,} notes in {n_beats:.0f} beats, on {', '.join(score.instruments)}"
        )
    for remark in dict.fromkeys(remark for saved in all_saved for remark in saved.remarks):
        print(remark)
    if n_unchanged := sum(sample.record["unchanged"] for sample in samples):
        print(f"{n_unchanged} of {n} came out with the same notes as before. Try a higher --temperature.")
    print(f"The music is in {out.absolute()} (run {generator.run.name}, --seed {samples[0].record['seed']}).")
    if not format_names and "wav" not in chosen_formats:
        print(HOW_TO_GET_AUDIO)
