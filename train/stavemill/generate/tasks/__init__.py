"""What a request can ask for: new music, or notes to go with the user's own."""

from stavemill.common import StavemillError
from stavemill.generate.request import Request
from stavemill.generate.tasks.composing import ComposingTask
from stavemill.generate.tasks.infilling import InfillingTask
from stavemill.generate.tasks.parsed_controls import ParsedControls
from stavemill.generate.tasks.task import Task
from stavemill.model.runs import Run
from stavemill.tokenize.vocabulary import Controls

__all__ = ["Task", "task_for"]


def task_for(run: Run, request: Request, controls: Controls) -> Task:
    if (request.fills or request.ending) and not run.settings.fill:
        raise StavemillError(
            f"{run.path} was not trained to {request.task if request.fills else 'close a piece when asked'}. Train or "
            "fine-tune a run with the fast recipe and `fill` above 0, on an encoding with bars."
        )
    return (InfillingTask if request.fills else ComposingTask)(
        run, request, ParsedControls.of(run, request, controls)
    )
