"""What a request can ask for: new music, or notes to go with the user's own."""

from stavemill.common import StavemillError
from stavemill.generate.parsed_controls import ParsedControls
from stavemill.generate.planning.drawing import Sketchbook
from stavemill.generate.request import Request
from stavemill.generate.tasks.composing import ComposingTask
from stavemill.generate.tasks.infilling import InfillingTask
from stavemill.generate.tasks.task import Task
from stavemill.model.runs import Run

__all__ = ["Task", "task_for"]


def task_for(run: Run, request: Request, sketchbook: Sketchbook | None) -> Task:
    """`sketchbook` is the run's, if it has lanes."""
    if request.fills and not run.settings.fill:
        raise StavemillError(
            f"{run.path} was not trained to {request.task}. Train or fine-tune a run with the fast recipe and "
            "`fill` above 0, on an encoding with bars."
        )
    if request.ending and not run.settings.lanes and (request.fills or not run.settings.fill):
        raise StavemillError(
            f"{run.path} was not trained to close this piece when asked. Leave the ending out, or train a new run "
            "with the fast recipe, on an encoding with bars."
        )
    kind = InfillingTask if request.fills else ComposingTask
    return kind(run, request, ParsedControls.of(run, request), sketchbook)
