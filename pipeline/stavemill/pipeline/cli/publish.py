"""The `publish` command."""

from typing import Annotated

from typer import Option

from stavemill.common.cli import new_app
from stavemill.pipeline.cli.explore import Data, Overwrite

app = new_app("Share a dataset.")

OneSubset = Annotated[
    str | None, Option(metavar="NAME", help="Only this subset.  [default: all that are built]")
]
_LINES_SHOWN = 50


@app.command()
def publish(
    data: Data = "dataset",
    out: Annotated[str, Option(metavar="DIR", help="The folder to write to.")] = "manifests",
    subset: OneSubset = None,
    include_data: Annotated[
        bool, Option("--with-data/--no-data", help="Include the songs whose licence allows it.")
    ] = True,
    allow_license: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="Also include songs with this licence, or with any for `all`. Repeatable."
        ),
    ] = None,
    column: Annotated[
        list[str] | None, Option(metavar="NAME", help="Publish this own column of the metadata. Repeatable.")
    ] = None,
    name: Annotated[str, Option(help="The dataset's name.")] = "stavemill-dataset",
    url: Annotated[str | None, Option(help="Where the dataset will be found.")] = None,
    creator: Annotated[str | None, Option(help="Who publishes it.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write manifests, split lists, a card and open data.

    The folder loads in Hugging Face `datasets` and has Croissant metadata. Nothing is uploaded.
    """
    from stavemill.pipeline.publishing import publisher

    release = publisher.publish(
        data,
        subset,
        out=out,
        include_data=include_data,
        allow_licenses=allow_license or (),
        columns=column or (),
        name=name,
        url=url,
        creator=creator,
        overwrite=overwrite,
    )
    print(f"Published {', '.join(release.manifests)} to {out}{'' if include_data else ', without data'}")
    for each, songs in release.data.items():
        n_included, n_withheld = sum(songs.included.values()), sum(songs.withheld.values())
        print(f"{each}: {n_included:,} songs included, {n_withheld:,} withheld")
    if release.data and (withheld := release.data[release.widest].withheld):
        print("Withheld for their licence (add --allow-license NAME if you have the right to share them):")
        for licence, count in list(withheld.items())[:_LINES_SHOWN]:
            print(f"  {count:,} {licence!r}")
    if release.leaks:
        print(f"Leaks between the splits, which the card lists: {len(release.leaks):,}")
    if not (url and creator):
        print("Before you upload it, give both --url and --creator, which say where it lies and who made it.")
