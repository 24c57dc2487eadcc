"""What a build tells its caller, while it runs and at the end."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from stavemill.pipeline.building.state import LAST_BUILD

OnProgress = Callable[[str, int, int | None], None]
"""Called with a stage's name, how many more of its items are done, and their total if that is known."""

_MOST_EXAMPLES = 10


@dataclass(frozen=True)
class Comparison:
    """A rebuild against the manifest that it followed."""

    missing: list[str]
    differing: list[str]
    """Listed scores for which the sources have a file of the same name with other bytes."""
    reread: list[str]
    """Listed songs that today's readers read by a newer rule, each with the warning that names it."""
    n_shards: int
    n_identical_shards: int
    n_shards_with_same_tokens: int
    has_same_tokens: bool
    is_same_manifest: bool
    published_with: dict[str, str]

    @property
    def matches(self) -> bool:
        return self.has_same_tokens and not self.missing and not self.differing


@dataclass(frozen=True, kw_only=True)
class InputReport:
    """What became of each file in the sources, and of what is said about them."""

    n_score_files: int
    n_metadata_files: int
    other_files: dict[str, int]
    """How many files of each suffix are neither scores nor metadata."""
    passed_over: dict[str, int]
    """Each thing that was not looked into and why, with how many files that is."""
    unmatched_metadata: list[str]
    guessed_metadata: list[str]
    own_columns: dict[str, str]
    """The kind of value that each holds."""


@dataclass(frozen=True)
class BuildSummary(InputReport):
    """What a build found, used and left out."""

    out: str
    subset: str
    sources: str
    n_scores: int
    n_read: int
    """Those read from their files in this run. The rest were read before, or are not needed."""
    left_out: dict[str, dict[str, int]]
    """For the statuses rejected, excluded and skipped, how many scores have each reason."""
    counts: dict[str, dict[str, Any]]
    """The manifest's `counts`, for each subset that this build stands for."""
    manifest_sha256: str
    notes: list[str] = field(default_factory=list)
    comparison: Comparison | None = None

    @property
    def n_used(self) -> int:
        return self.counts[self.subset]["songs"]

    def __str__(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        yield f"Sources: {self.sources}"
        yield f"{self.n_scores:,} scores in, {self.n_used:,} used ({self.n_read:,} read in this run)"
        for status, reasons in self.left_out.items():
            total = f"  {sum(reasons.values()):,} {status}"
            yield f"{total}: {describe_reasons(reasons)}" if reasons else total
        yield from self._input_lines()
        yield f"{'subset':<9}{'songs':>11}{'works':>11}{'train':>11}{'valid':>9}{'test':>9}{'tokens':>16}"
        for subset, counts in self.counts.items():
            train, valid, test = (split["songs"] for split in counts["splits"].values())
            sizes = f"{counts['songs']:>11,}{counts['works']:>11,}{train:>11,}{valid:>9,}{test:>9,}"
            yield f"{subset:<9}{sizes}{counts['tokens']:>16,}"
        yield from self.notes
        yield f"Manifest: {self.out}/manifests/{self.subset}.json (sha256 {self.manifest_sha256[:12]})"
        if self.comparison:
            yield from _comparison_lines(self.comparison)

    def _input_lines(self) -> Iterator[str]:
        n_others, n_passed_over = sum(self.other_files.values()), sum(self.passed_over.values())
        kinds = {
            "of scores": self.n_score_files,
            "of metadata": self.n_metadata_files,
            "that are not scores": n_others,
            "passed over": n_passed_over,
        }
        yield f"{sum(kinds.values()):,} files: {describe_reasons({kind: n for kind, n in kinds.items() if n})}"
        if self.other_files:
            commonest = describe_reasons(dict(islice(self.other_files.items(), _MOST_EXAMPLES)))
            yield f"Files that are not scores: {n_others:,} ({commonest})"
        rest = f", listed in {self.out}/{LAST_BUILD}"
        passed_over = [
            f"{count:,} in {line}" if count > 1 else line for line, count in self.passed_over.items()
        ]
        yield from _examples("Passed over", passed_over, rest, n_passed_over)
        yield from _examples("Metadata that describes no file", self.unmatched_metadata, rest)
        yield from _examples("Guesses about metadata", self.guessed_metadata, rest)
        if self.own_columns:
            yield f"Own columns: {', '.join(f'{name} ({kind})' for name, kind in self.own_columns.items())}"


def describe_reasons(reasons: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in reasons.items())


def _examples(heading: str, items: Sequence[str], rest: str = "", total: int | None = None) -> Iterator[str]:
    if items:
        yield f"{heading}: {total or len(items):,}"
        yield from (f"  {item if item.isprintable() else ascii(item)}" for item in items[:_MOST_EXAMPLES])
        if len(items) > _MOST_EXAMPLES:
            yield f"  and {len(items) - _MOST_EXAMPLES:,} more{rest}"


def _comparison_lines(found: Comparison) -> Iterator[str]:
    yield from _examples("Scores that are missing (catalog reason: missing)", found.missing)
    yield from _examples("Scores that differ (catalog reason: differs)", found.differing)
    if found.is_same_manifest:
        yield "The rebuild is identical to the published dataset: the same songs, splits and tokens."
        return
    if found.n_shards:
        yield f"{found.n_identical_shards:,} of {found.n_shards:,} shards are identical to the published ones."
    elif not found.has_same_tokens:
        yield "The songs or their tokens differ from the published ones."
    if not found.has_same_tokens:
        yield from _examples(
            "Songs that this version reads by newer rules (see their warnings)", found.reread
        )
    software = " and ".join(f"{name} {version}" for name, version in found.published_with.items())
    if n_rewritten := found.n_shards_with_same_tokens - found.n_identical_shards:
        yield f"{n_rewritten:,} more hold the same tokens in other bytes."
    if n_rewritten or not (found.missing or found.differing):
        yield f"For the same bytes, use the versions that built it: {software}."
