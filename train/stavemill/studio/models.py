"""The runs that a studio offers."""

from dataclasses import dataclass
from typing import Any

from stavemill.generate import Generator
from stavemill.model.checkpoints import weights_id
from stavemill.model.runs import Run, RunPaths, open_runs
from stavemill.studio.lineups import playable_lineups
from stavemill.tokenize.controls import CONTROLS


def is_headline(control: str) -> bool:
    """Whether the form shows a control first, and the listening test asks for it: the paper's two and one's own."""
    return control in ("genre", "instrument") or control not in CONTROLS


@dataclass(frozen=True)
class Model:
    id: str
    run: Run
    generator: Generator

    def describe(self) -> dict[str, Any]:
        choices = self.generator.choices
        controls = {
            name: {
                "title": control.title,
                "values": choices[name],
                "is_headline": is_headline(name),
                # What cannot be read off the notes, and so may be asked of an edit too.
                "is_style": control.of_window is None,
            }
            for name, control in self.run.vocabulary.controls.items()
            if choices[name]
        }
        lineups = playable_lineups(choices.get("instrument", ()), self.run.encoding.parts_per_sound > 1)
        return {
            "id": self.id,
            "name": self.run.name,
            "controls": controls,
            "bands": {lineup.name: lineup.instruments for lineup in lineups},
            "can_fill": self.generator.can_fill,
            "has_lanes": self.generator.has_lanes,
        }


def load_models(paths: RunPaths, device: str) -> dict[str, Model]:
    """The runs at `paths`, or else the newest, by id. One that is named twice is loaded once."""
    runs = {weights_id(run.weights()): run for run in open_runs(paths)}
    return {key: Model(key, run, Generator(run, device)) for key, run in runs.items()}
