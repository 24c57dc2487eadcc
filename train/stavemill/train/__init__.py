"""Fitting a transformer to a dataset."""

from typing import TYPE_CHECKING

from stavemill.common.exports import lazy_exports

if TYPE_CHECKING:
    from stavemill.model.runs import Run as Run
    from stavemill.model.runs import open_run as open_run
    from stavemill.train.four_models import train_four_models as train_four_models
    from stavemill.train.loop import run_training as run_training
    from stavemill.train.records.comparing import compare_runs as compare_runs
    from stavemill.train.records.publishing import publish_run as publish_run

__all__, __getattr__ = lazy_exports(__name__)
