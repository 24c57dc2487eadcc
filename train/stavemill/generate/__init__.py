"""Sampling music from a trained run."""

from typing import TYPE_CHECKING

from stavemill.common.exports import lazy_exports

if TYPE_CHECKING:
    from stavemill.generate.generator import Generator as Generator
    from stavemill.generate.output import save_samples as save_samples
    from stavemill.generate.request import Request as Request
    from stavemill.generate.request import Sample as Sample
    from stavemill.score.bars import first_bar_number as first_bar_number

__all__, __getattr__ = lazy_exports(__name__)
