"""The Hugging Face dataset card: YAML that `datasets` reads, then Markdown for people."""

from typing import Any

import yaml

from stavemill.common.tables import markdown_table, markdown_text
from stavemill.dataset import layout
from stavemill.pipeline.exploring.meanings import SUBSET_MEANINGS
from stavemill.pipeline.publishing.licences import hub_licence, licence_url
from stavemill.pipeline.publishing.release import Release
from stavemill.pipeline.publishing.song_files import song_columns

CARD = "README.md"

_SIZES_BELOW = {10**3: "n<1K", 10**4: "1K<n<10K", 10**5: "10K<n<100K", 10**6: "100K<n<1M", 10**7: "1M<n<10M"}
_MOST_LICENCES = 30
_MOST_LEAKS = 50


def dataset_card(release: Release) -> str:
    header = yaml.safe_dump(_header(release), sort_keys=False, allow_unicode=True)
    made_by = f"Published by {markdown_text(release.creator)}." if release.creator else ""
    parts = [
        f"---\n{header}---",
        f"# {markdown_text(release.name)}",
        f"{release.summary} {made_by}".strip(),
        *_subsets(release),
        *_leaks(release),
        *_licences(release),
        *_credits(release),
        *_data(release),
        *_rebuilding(release),
        "## Limits",
        "Titles, composers, genres and licences are the sources' own statements, and were not checked. "
        "Works are found from the notes, so a free arrangement can count as another work.",
    ]
    return "\n\n".join(parts) + "\n"


def _header(release: Release) -> dict[str, Any]:
    licences = sorted(set(map(hub_licence, release.stated_licences)))
    offered = [data.included for data in release.loadable.values()] or [release.licences]
    n_songs = sum(offered[0].values())
    header: dict[str, Any] = {
        "pretty_name": release.name,
        "license": licences,
        **({"license_name": "as-stated-for-each-song"} if "other" in licences else {}),
        "tags": ["music", "symbolic-music", "stavemill"],
        "size_categories": [_size_category(n_songs)],
    }
    if not release.loadable:
        return header | {"viewer": False}
    configs: list[dict[str, Any]] = [
        {
            "config_name": subset,
            "data_files": [{"split": split, "path": paths} for split, paths in data.files.items()],
        }
        for subset, data in release.loadable.items()
    ]
    configs[0]["default"] = True
    return header | {"configs": configs}


def _size_category(n_songs: int) -> str:
    return next((name for limit, name in _SIZES_BELOW.items() if n_songs < limit), "10M<n<100M")


def _subsets(release: Release) -> list[str]:
    sizes, settings = [], []
    for subset, manifest in release.manifests.items():
        counts, chosen = manifest["counts"], manifest["settings"]
        by_split = [counts["splits"][split]["songs"] for split in layout.SPLITS]
        sizes.append([subset, counts["songs"], counts["works"], counts["tokens"], *by_split])
        settings.append([subset, chosen["encoding"], str(chosen["seed"]), ", ".join(chosen["keep"])])
    left_out = release.manifests[release.widest]["counts"]["left_out"]
    return [
        "## Subsets",
        markdown_table(["subset", "holds"], [(name, SUBSET_MEANINGS[name]) for name in release.manifests]),
        markdown_table(["subset", "songs", "works", "tokens", *layout.SPLITS], sizes),
        markdown_table(["subset", "encoding", "seed", "quality filters off"], settings),
        *(
            [markdown_table([f"left out of {release.widest}", "scores"], left_out.items())]
            if left_out
            else []
        ),
    ]


def _leaks(release: Release) -> list[str]:
    lines = [markdown_text(each.removeprefix("Leak: ")) for each in release.leaks[:_MOST_LEAKS]]
    if len(release.leaks) > _MOST_LEAKS:
        lines.append(f"{len(release.leaks) - _MOST_LEAKS:,} more.")
    if release.n_namesakes:
        lines.append(
            f"Held-out songs that have the composer and title of a training song: {release.n_namesakes:,}."
        )
    return ["## Leaks", "\n".join(f"- {line}" for line in lines)] if lines else []


def _licences(release: Release) -> list[str]:
    included = release.data[release.widest].included if release.data else {}
    rows = [(name, count, included.get(name, 0)) for name, count in release.licences.items()]
    if rest := rows[_MOST_LICENCES:]:
        rows[_MOST_LICENCES:] = [("all others", sum(row[1] for row in rest), sum(row[2] for row in rest))]
    n_included = sum(included.values())
    n_withheld = sum(release.licences.values()) - n_included
    held = (
        f"{n_included:,} songs are included, and {n_withheld:,} are withheld for their licence."
        if release.data
        else "No notes are included."
    )
    return [
        "## Licences",
        f"Each score keeps its own licence. {held} The split lists name every song.",
        markdown_table(["licence", f"songs in {release.widest}", "included"], rows),
    ]


def _credits(release: Release) -> list[str]:
    lines = [
        f"{each.n_songs:,} songs come from [{each.name}]({each.url}) ({each.authors}), which is licensed under "
        f"[{each.licence}]({licence_url(each.licence)}). They were selected, split and converted."
        for each in release.credits
    ]
    return ["## Credits", *lines] if lines else []


def _data(release: Release) -> list[str]:
    if not release.loadable:
        return []
    subset = next(iter(release.loadable))
    return [
        "## Loading",
        f'```python\nfrom datasets import load_dataset\n\nsongs = load_dataset(".", "{subset}")  '
        "# this folder, or its name on the Hub\n```",
        "A split or subset with no included song is not offered.",
        markdown_table(
            ["column", "meaning"],
            [
                (name, column.meaning.replace("`", ""))
                for name, column in song_columns(release.own_columns).items()
            ],
        ),
    ]


def _rebuilding(release: Release) -> list[str]:
    files = [
        (
            "SUBSET.json",
            "The manifest: settings, counts, vocabulary, and the SHA-256 of the split list and the tokens.",
        ),
        ("subsets/", "The split lists: each song's path, SHA-256, metadata, work and split."),
        ("splits/", "The ids of each split's songs, one a line."),
        ("manifest.schema.json", "The JSON Schema of a manifest."),
        ("croissant.json", "Croissant metadata."),
        ("release.json", "The SHA-256 of each file here."),
    ]
    return [
        "## Rebuilding",
        "With your own copy of the scores, this gives the same splits and tokens, and names any score "
        "that is missing or differs:",
        f"```\npipeline build YOUR_SCORES --manifest {release.widest}.json\n```",
        markdown_table(["file", "what it holds"], files),
    ]
