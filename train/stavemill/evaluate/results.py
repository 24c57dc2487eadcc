"""What an evaluation takes and gives. Shares are from 0 to 1. docs/evaluation.md explains each field."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from stavemill.common import StavemillError
from stavemill.evaluate.estimates import Estimate

_SHORTEST_CONTEXT = 256


@dataclass(frozen=True)
class Options:
    split: str = "test"
    """The held-out split to compare with: valid or test."""
    n_samples: int = 50
    """Samples for each run's row."""
    n_per_genre: int = 16
    """Further samples for each genre and each value of an own column, from runs with that control."""
    guidance: float | None = None
    """None leaves it to the sampler."""
    temperature: float = 1.0
    """The sampling temperature."""
    seed: int = 0
    """Draws the conditions and the samples."""
    controls: str | tuple[str, ...] | None = None
    """Ask for only these. None asks for every control of the run whose adherence can be measured."""
    data: Path | str | None = None
    """The dataset's folder or URL. None takes the one that each run was trained on."""
    subset: str | None = None
    """None takes the subset that each run was trained on."""
    max_songs: int = 2000
    """How many held-out songs, at most, give the ground truth and the loss."""
    copying: bool = True
    """Whether to search the training songs for copies of the samples."""
    context: int | None = None
    """The tokens of a window for the loss. None takes the paper's 1,024."""
    device: str = "auto"
    """auto, cpu, mps, cuda or cuda:N."""
    n_plans: int | None = None
    """Held-out plans for a run with lanes to follow, with the constraints off and on. None takes `n_samples`."""

    def checked(self) -> "Options":
        """The options with `split` in lower case. A value out of range is refused."""
        if self.split.lower() not in ("valid", "test"):
            raise StavemillError(
                f"Music is compared with held-out songs: --split is valid or test, not {self.split}."
            )
        if min(self.n_samples, self.max_songs) < 1 or min(self.n_per_genre, self.seed, self.n_plans or 0) < 0:
            raise StavemillError(
                "-n and --max-songs must be at least 1, and --per-genre, --plans and --seed at least 0."
            )
        if self.context is not None and self.context < _SHORTEST_CONTEXT:
            raise StavemillError(f"--context must be at least {_SHORTEST_CONTEXT}, not {self.context}.")
        return replace(self, split=self.split.lower())


@dataclass(frozen=True)
class Quality:
    pitch_class_entropy: Estimate
    scale_consistency: Estimate
    groove_consistency: Estimate
    bar_groove_consistency: Estimate
    repeated_bars: Estimate


@dataclass(frozen=True)
class Adherence:
    asked: Estimate | None
    """None if the run was not asked, as when it lacks the control."""
    unasked: Estimate
    """The same conditions, judged on samples that were generated with no condition."""
    real: Estimate | None = None
    """The classifier's accuracy on real held-out songs, for a control that needs a classifier."""


@dataclass(frozen=True)
class PlanAdherence:
    unaided: Estimate
    """With the decoding constraints off."""
    by_default: Estimate


@dataclass(frozen=True)
class Copying:
    share: Estimate
    shares: list[float | None]
    sources: list[str | None]
    """For each piece, the id of the training song with the most passages in common."""
    n_songs_searched: int
    n_songs_missing: int
    """Training songs that are in no available dataset. With any, the shares are lower bounds."""


@dataclass(frozen=True)
class GenreResult:
    n_songs: int
    loss: float
    bits_per_note: float
    adherence: dict[str, Adherence]


@dataclass(frozen=True)
class RunResult:
    name: str
    path: str
    controls: tuple[str, ...]
    encoding: str
    n_parameters: int
    n_training_songs: int
    ground_truth: int
    """An index into `Evaluation.ground_truths`."""
    quality: Quality
    n_held_out_songs: int
    n_held_out_notes: int
    loss: float | None
    bits_per_note: float | None
    """None, for both, if the runs have no held-out song in common."""
    bits_per_note_margin: float | None
    adherence: dict[str, Adherence]
    """By measure: instrument_precision, instrument_recall, and each other control's name."""
    by_genre: dict[str, GenreResult]
    balanced_bits_per_note: float | None
    told_apart: Estimate | None = None
    copying: Copying | None = None
    borrowed: Estimate | None = None
    """The share of a sample's onsets that repeat held-out songs. The other measures leave those out."""
    plans: dict[str, PlanAdherence] = field(default_factory=dict)
    """By measure, for a run with lanes."""
    frechet_distance: float | None = None
    """From the held-out songs, in `builtin`'s embeddings. None with too few pieces."""


@dataclass(frozen=True)
class ClassifierResult:
    accuracy: Estimate
    """Balanced over genres."""
    chance: float
    by_genre: dict[str, Estimate]


@dataclass(frozen=True)
class GroundTruth:
    data: str
    subset: str
    encoding: str
    quality: Quality
    classifier: ClassifierResult | None
    told_apart: Estimate | None = None
    copying: Copying | None = None
    frechet_distance: float | None = None
    """That of as many training songs as a run has samples."""


@dataclass(frozen=True)
class FolderResult:
    path: str
    quality: Quality
    unreadable: dict[str, str]
    """Why each file that was left out could not be read or measured."""
    data: str | None = None
    """The dataset that the next four were measured against."""
    told_apart: Estimate | None = None
    copying: Copying | None = None
    borrowed: Estimate | None = None
    frechet_distance: float | None = None


@dataclass(frozen=True)
class Evaluation:
    """The results of `evaluate_runs`. docs/evaluation.md explains each field."""

    options: Options = Options()
    runs: list[RunResult] = field(default_factory=list)
    ground_truths: list[GroundTruth] = field(default_factory=list)
    folders: list[FolderResult] = field(default_factory=list)
    format_version: int = 1
