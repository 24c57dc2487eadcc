"""Times `scraper pdmx` on a mock Zenodo record with PDMX's row count, served on loopback.

The peer is the script that a user would write: requests, hashlib, pandas and tarfile, keeping the same
scores and fields. The mock repeats real scores from the corpus. It needs about 6 GB of disk in TMPDIR.
"""

import argparse
import csv
import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.without_bf16 import launcher
from stavemill.scraper.defaults import PDMX_RECORD

PDMX_ROWS = 254_077
NAMES = ("PDMX.csv", "metadata.tar.gz", "mxl.tar.gz")
# The real table has 62 columns and about 890 bytes a row, and a real record about 7 kB.
_UNUSED_CELLS = {f"unused_{n}": "0.12345678901234" for n in range(46)}
_UNUSED_FIELDS = {f"unused_{n}": {"name": "a field that no one reads", "n": n} for n in range(90)}


def _add(archive: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    archive.addfile(member, io.BytesIO(data))
    archive.members.clear()  # type: ignore[attr-defined]


def write_mock(folder: Path, url: str, scores: list[bytes], n_rows: int) -> None:
    import orjson

    from tests.scraper.musescore import page_data
    from tests.scraper.zenodo import BLANK_ROW

    with (
        (folder / NAMES[0]).open("w", newline="") as table,
        tarfile.open(folder / NAMES[1], "w:gz", compresslevel=1) as records,
        tarfile.open(folder / NAMES[2], "w:gz", compresslevel=0) as files,  # .mxl is compressed already
    ):
        writer = csv.DictWriter(table, [*BLANK_ROW, *_UNUSED_CELLS])
        writer.writeheader()
        for n in range(n_rows):
            site_id = 1_000_000 + n
            record = f"metadata/{n % 100}/{site_id}.json"
            score = f"mxl/{n % 18}/{n % 59}/Qm{site_id:044}.mxl"
            row = {"metadata": f"./{record}", "mxl": f"./{score}", "license_conflict": n % 8 == 7}
            writer.writerow(BLANK_ROW | _UNUSED_CELLS | row | {"genres": "folk", "title": f"Tune {n}"})
            _add(records, record, orjson.dumps({"data": page_data(site_id, **_UNUSED_FIELDS)}))
            _add(files, score, scores[n % len(scores)])
    listed = [
        {
            "key": name,
            "size": (folder / name).stat().st_size,
            "checksum": _checksum(folder / name),
            "links": {"self": f"{url}/{name}"},
        }
        for name in NAMES
    ]
    (folder / "api/records").mkdir(parents=True)
    (folder / f"api/records/{PDMX_RECORD}").write_text(json.dumps({"files": listed}))


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return f"md5:{hashlib.file_digest(file, 'md5').hexdigest()}"


def plain_script(url: str) -> None:
    import pandas as pd
    import requests

    from stavemill.scraper.collection.records import parse_record

    for file in requests.get(f"{url}/api/records/{PDMX_RECORD}").json()["files"]:
        with requests.get(file["links"]["self"], stream=True) as reply, open(file["key"], "wb") as target:
            shutil.copyfileobj(reply.raw, target)
        assert _checksum(Path(file["key"])) == file["checksum"]
    table = pd.read_csv(NAMES[0], usecols=["metadata", "mxl", "license_conflict"])
    table = table[~table["license_conflict"]]
    scores, wanted = set(table["mxl"].str[2:]), set(table["metadata"].str[2:])
    with tarfile.open(NAMES[2]) as archive:
        archive.extractall(members=(member for member in archive if member.name in scores), filter="data")
    with tarfile.open(NAMES[1]) as archive:
        files = (archive.extractfile(member) for member in archive if member.name in wanted)
        records = [parse_record(json.load(file)["data"]) for file in files if file]
    pd.DataFrame(records).to_parquet("records.parquet")
    os.sync()


def measure(label: str, command: list[str], folder: Path) -> str:
    """Run `command` in a new `folder`, and give its row of the table."""
    folder.mkdir()
    os.sync()
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"{label} failed")
    n_scores = sum(name.endswith(".mxl") for _, _, names in os.walk(folder) for name in names)
    shutil.rmtree(folder)
    cpu_seconds = usage.ru_utime + usage.ru_stime
    return f"| {label} | {n_scores:,} | {seconds:.1f} | {cpu_seconds:.1f} | {usage.ru_maxrss >> 10:,} |"


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=PDMX_ROWS)
    parser.add_argument("--no-peer", action="store_true")
    parser.add_argument("--small", action="store_true")
    options = parser.parse_args()
    if options.small:
        options.rows = 200
    scores = [path.read_bytes() for path in sorted(options.corpus.glob("scores/pdmx/*.mxl"))]
    if not scores:
        parser.error(f"{options.corpus} has no scores/pdmx/*.mxl")
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=scratch)) as server,
    ):
        url = f"http://127.0.0.1:{server.server_port}"
        write_mock(Path(scratch), url, scores, options.rows)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        scraper = [*map(str, launcher("scraper")), "pdmx", "--base-url", url]
        commands = {"`scraper pdmx`": scraper, "`--limit 1000`": [*scraper, "--limit", "1000"]}
        if not options.no_peer:
            script = f"from benchmarks.pdmx_import import plain_script; plain_script({url!r})"
            commands["plain script"] = [sys.executable, "-c", script]
        rows = [measure(label, command, Path(scratch, "run")) for label, command in commands.items()]
        server.shutdown()
        sizes = ", ".join(f"{name} {Path(scratch, name).stat().st_size / 1e6:,.0f} MB" for name in NAMES)
    print(f"{options.rows:,} rows: {sizes}\n")
    print("| Import | Scores | Wall s | CPU s | Peak MiB |\n|---|--:|--:|--:|--:|", *rows, sep="\n")


if __name__ == "__main__":
    main()
