"""Building what a published manifest describes, from one's own copy of the scores.

The manifest's split list takes the place of the local metadata and of the splitter. Scores are matched by
their bytes, so their names and folders do not matter.
"""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from stavemill.common import StavemillError
from stavemill.common.folder import Folder
from stavemill.dataset import layout
from stavemill.dataset.columns import OWN_PREFIX, RECORD_COLUMNS, own_columns, own_name, with_every_column
from stavemill.dataset.manifest import parse_manifest
from stavemill.dataset.opening import Dataset
from stavemill.pipeline.building.catalog.curation import best_metadata_first
from stavemill.pipeline.building.catalog.placements import Placements
from stavemill.pipeline.building.inputs.sources import Source, describe_locations
from stavemill.pipeline.building.inputs.table import PLACE_COLUMNS, with_tier
from stavemill.pipeline.building.parquet_files import ID_DIGITS
from stavemill.pipeline.building.settings import BuildSettings, Location
from stavemill.pipeline.building.summary import Comparison


@dataclass(frozen=True)
class Published:
    manifest: dict[str, Any]
    listing: pl.DataFrame

    @classmethod
    def load(cls, location: Location) -> "Published":
        given = Folder(location)
        if given.kind() != "file":
            raise StavemillError(f"{given} is not a file. --manifest names one such as manifests/full.json.")
        parent, name = posixpath.split(given.root)
        data = Folder(parent).read(name)
        manifest = parse_manifest(data, str(given))
        path = manifest["songs"]["path"]
        homes = [home for home in map(Folder, (parent, posixpath.dirname(parent))) if home.exists(path)]
        if not homes:
            raise StavemillError(f"The split list of {given} is missing. Put it at {parent}/{path}.")
        listing = pq.ParquetFile(pa.BufferReader(layout.read_listed(homes[0], manifest["songs"]))).read()
        names = dict.fromkeys([*listing.column_names, "given_split", "work_is_given", "is_performance"])
        rows = pl.DataFrame(with_every_column(listing, names))
        if "bar_lines" not in names:
            # It was built when every MIDI file kept its own bar lines, unless it was a performance.
            rows = rows.with_columns(
                bar_lines=pl.when("is_performance").then(pl.lit("none")).otherwise(pl.lit("keep"))
            )
        return cls(manifest, rows)

    def settings(self, given: BuildSettings) -> BuildSettings:
        recorded = {name: self.manifest["settings"][name] for name in given.recorded()}
        return replace(given, subset=self.manifest["subset"], **recorded)

    def placements(self, out: Folder) -> Placements:
        published = replace(Placements.listed(self.manifest, self.listing), is_published=True)
        if (own := Placements.load(out)) is None:
            return published
        smaller, larger = sorted((own, published), key=lambda placements: len(placements.rows))
        odd = smaller.rows.join(larger.rows, ["sha256", "split"], "anti")
        if own.seed != published.seed or len(odd):
            raise StavemillError(f"{out} holds a dataset with other splits. Rebuild into a new --out.")
        return replace(published, rows=larger.rows, labels=own.labels)

    def inputs(self, local: pl.DataFrame, sources: Sequence[Source]) -> pl.DataFrame:
        """The listed scores, each with the place of a local copy, and then the local scores not listed."""
        places = local.drop_nulls("sha256").unique("sha256", keep="first")
        places = places.select("sha256", "source", "tune", *PLACE_COLUMNS)
        columns = (
            "id",
            "path",
            "sha256",
            "format",
            "has_metadata",
            "given_split",
            "bar_lines",
            *RECORD_COLUMNS,
        )
        was_rejected = pl.when(pl.col("status") == "rejected").then("reason")
        own = {OWN_PREFIX + own_name(name): self.listing[name] for name in own_columns(self.manifest)}
        # Copies are chosen again, so that one can stand in for another that is missing.
        was_left_out = (pl.col("status") == "excluded") & (pl.col("reason") != "duplicate")
        listed = self.listing.select(
            pl.selectors.by_name(columns, require_all=False),
            was_rejected,
            listed_reason=pl.when(was_left_out).then("reason"),
            given_work=pl.when("work_is_given").then("work"),
            **own,
        )
        listed = listed.join(places, "sha256", "left", maintain_order="left")
        if listed["root"].is_null().all():
            raise StavemillError(
                f"None of the manifest's scores is in {describe_locations([each.location for each in sources])}. "
                "Name the folder that holds your copy of them, with the very same files."
            )
        others = local.filter(~pl.col("id").str.head(ID_DIGITS).is_in(listed["id"].implode()))

        file_name = pl.col("path").str.extract("([^/]*)$")
        has_namesake = file_name.is_in(others.select(file_name).to_series().implode())
        lack = pl.when(has_namesake).then(pl.lit("differs")).otherwise(pl.lit("missing"))
        listed = listed.with_columns(
            reason=pl.coalesce("reason", pl.when(pl.col("root").is_null()).then(lack))
        )
        others = others.with_columns(reason=pl.lit("not_in_manifest"), tier=pl.lit(-1, pl.Int8))
        return best_metadata_first(pl.concat([with_tier(listed), others], how="diagonal"), "id")

    def _reread(self, catalog: pl.DataFrame) -> list[str]:
        """The songs whose reader now gives warnings that the list lacks, each with those warnings."""
        listed = self.listing.filter(status="ok").select("id", listed="warnings")
        new = catalog.join(listed, "id").select("path", new=pl.col("warnings").list.set_difference("listed"))
        return sorted(f"{path}: {', '.join(sorted(names))}" for path, names in new.rows() if names)

    def compare(self, catalog: pl.DataFrame, rebuilt: dict[str, Any], out: Folder) -> Comparison:
        shards = self.manifest.get("shards", [])

        def count_equal(field: str) -> int:
            own = {shard[field] for shard in rebuilt["shards"]}
            return sum(shard[field] in own for shard in shards)

        # A release lists no shards, since they also hold the scores that were left out.
        if "tokens_sha256" in self.manifest:
            tokens_sha256 = Dataset(out, layout.versioned_json(rebuilt)).tokens_sha256()
            has_same_tokens = tokens_sha256 == self.manifest["tokens_sha256"]
            is_same = has_same_tokens and rebuilt["counts"]["splits"] == self.manifest["counts"]["splits"]
        else:
            has_same_tokens = count_equal("content_sha256") == len(shards)
            is_same = rebuilt.items() <= self.manifest.items()
        return Comparison(
            missing=sorted(catalog.filter(reason="missing")["path"]),
            differing=sorted(catalog.filter(reason="differs")["path"]),
            reread=self._reread(catalog),
            n_shards=len(shards),
            n_identical_shards=count_equal("sha256"),
            n_shards_with_same_tokens=count_equal("content_sha256"),
            has_same_tokens=has_same_tokens,
            is_same_manifest=is_same,
            published_with=self.manifest["software"],
        )
