"""Measure runs and scores."""

from typing import TYPE_CHECKING

from stavemill.common.exports import lazy_exports

if TYPE_CHECKING:
    from stavemill.evaluate.evaluation import evaluate_runs as evaluate_runs
    from stavemill.evaluate.files.embedding import Embeddings as Embeddings
    from stavemill.evaluate.files.embedding import embed_files as embed_files
    from stavemill.evaluate.files.scoring import BarScore as BarScore
    from stavemill.evaluate.files.scoring import FileScore as FileScore
    from stavemill.evaluate.files.scoring import score_files as score_files
    from stavemill.evaluate.folders import evaluate_folder as evaluate_folder
    from stavemill.evaluate.measures.frechet import frechet_distance as frechet_distance
    from stavemill.evaluate.measures.metrics import bar_groove_consistency as bar_groove_consistency
    from stavemill.evaluate.measures.metrics import groove_consistency as groove_consistency
    from stavemill.evaluate.measures.metrics import pitch_class_entropy as pitch_class_entropy
    from stavemill.evaluate.measures.metrics import repeated_bars as repeated_bars
    from stavemill.evaluate.measures.metrics import scale_consistency as scale_consistency
    from stavemill.evaluate.report import to_json as to_json
    from stavemill.evaluate.report import to_latex as to_latex
    from stavemill.evaluate.report import to_markdown as to_markdown
    from stavemill.evaluate.results import Evaluation as Evaluation
    from stavemill.evaluate.results import Options as Options

__all__, __getattr__ = lazy_exports(__name__)
