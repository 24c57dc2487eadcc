"""Build, explore and publish a dataset."""

from typing import TYPE_CHECKING

from stavemill.common.exports import lazy_exports

if TYPE_CHECKING:
    from stavemill.pipeline.analyzing import analyze as analyze
    from stavemill.pipeline.building.settings import BuildSettings as BuildSettings
    from stavemill.pipeline.building.stages import build as build
    from stavemill.pipeline.building.summary import BuildSummary as BuildSummary
    from stavemill.pipeline.exploring.exporting import export as export
    from stavemill.pipeline.exploring.queries import query as query
    from stavemill.pipeline.exploring.reporting import report as report
    from stavemill.pipeline.exploring.statistics import stats as stats
    from stavemill.pipeline.publishing.publisher import publish as publish
    from stavemill.pipeline.verifying.checks import verify as verify
    from stavemill.pipeline.verifying.overlaps import overlap as overlap

__all__, __getattr__ = lazy_exports(__name__)
