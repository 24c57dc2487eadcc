"""What the page says of a piece: what was asked for, what came out, and how to ask again."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from stavemill.formats.editing import own_format
from stavemill.formats.losses import listed
from stavemill.generate.own_file import what_is_lacking
from stavemill.score import Track
from stavemill.score.bars import bar_edges
from stavemill.score.scales import pitch_counts
from stavemill.studio.making.pieces import StoredPiece
from stavemill.studio.models import Model
from stavemill.studio.playback import seconds_of
from stavemill.tokenize.controls import control_named
from stavemill.tokenize.keys import KEY_NAMES, fits_best

_MOST_NAMED = 8
_SCORE_FORMATS = ("midi", "musicxml", "muspy")
_ENDINGS = {"end-of-song": "ends by itself", "length": "stops at the length"}


def part_tracks(piece: StoredPiece) -> list[Track]:
    """The first track of each part."""
    return [piece.score.tracks[index] for index in np.unique(piece.part_of_track, return_index=True)[1]]


def part_names(piece: StoredPiece) -> list[str]:
    """Each part's own name, or its instrument's. Those that share one are numbered."""
    given = [track.name.strip() or track.instrument for track in part_tracks(piece)]
    names = [name.replace("-", " ").capitalize() if name.islower() else name for name in given]
    repeats = [names[:at].count(name) for at, name in enumerate(names)]
    return [f"{name} ({n + 1})" if n else name for name, n in zip(names, repeats, strict=True)]


def _listed(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        return f"{', '.join(names[:_MOST_NAMED])} and {len(names) - _MOST_NAMED} more"
    return listed(names)


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _came_out(piece: StoredPiece) -> list[str]:
    score = piece.score
    names = part_names(piece)
    playing = [names[part] for part in np.unique(piece.part_of_track[score.track])]
    bars = _counted(len(bar_edges(score)) - 1, "bar")
    meters = list(dict.fromkeys(f"{meter.numerator}/{meter.denominator}" for meter in score.meters))
    tempos = [round(tempo.quarters_per_minute) for tempo in score.tempos]
    facts = [_listed(playing), f"{bars} of {_listed(meters)}" if meters else bars]
    if tempos and not score.is_performance:
        facts.append(
            f"♩ = {min(tempos)}" if min(tempos) == max(tempos) else f"♩ = {min(tempos)}–{max(tempos)}"
        )
    # Where several keys fit alike, the one asked for or written is the one to name.
    counts = pitch_counts(score)
    likely = [
        *piece.record.get("controls", {}).get("key", ()),
        *(KEY_NAMES[7 * key.fifths % 12] for key in score.keys),
    ]
    facts += [name for name in (*likely, *KEY_NAMES) if fits_best(KEY_NAMES.index(name), counts)][:1]
    minutes, seconds = divmod(int(seconds_of(score)), 60)
    facts += [_counted(len(score), "note"), f"{minutes}:{seconds:02d}"]
    return [*facts, _ENDINGS.get(piece.record.get("ended", ""), "")]


def _rewritten_parts(piece: StoredPiece) -> list[int]:
    tracks = np.isin(np.arange(len(piece.score.tracks)), piece.record.get("parts") or [])
    return np.unique(piece.part_of_track[tracks]).tolist()


def _asked_for(piece: StoredPiece) -> list[str]:
    record = piece.record
    source = f"piece {record['parent']}" if record.get("parent") else "a score"
    first, last = record.get("bars") or (None, None)
    bars = "" if first is None else f"bar {first} of " if first == last else f"bars {first}–{last} of "
    names = part_names(piece)
    parts = _listed([names[part] for part in _rewritten_parts(piece)])
    tasks = {
        "continue": f"continue {source}" if last is None else f"continue {source} after bar {last}",
        "accompany": f"add a part to {bars}{source}",
        "rewrite": f"rewrite {parts} in {bars}{source}",
    }
    controls = [
        _listed(values).replace("-", " ")
        if name == "instrument"
        else f"{control_named(name).title.lower()}: {_listed(values)}"
        for name, values in record.get("controls", {}).items()
    ]
    facts = [tasks[record["task"]], *controls] if record.get("task") in tasks else controls or ["anything"]
    if record.get("beats"):
        facts.append(_counted(record["beats"], "beat"))
    return [*facts, "with an ending"] if record.get("ending") else facts


def _order_again(piece: StoredPiece, models: Mapping[str, Model]) -> dict[str, Any] | None:
    """The same order with a new seed, if its run and the piece that it worked on are at hand."""
    record = piece.record
    by_name = {model.run.name: model for model in models.values()}
    model = models.get(record.get("weights", "")) or by_name.get(record.get("run", ""))
    if not model or not (record.get("task") == "new" or record.get("parent")):
        return None
    kept = {name: record.get(name) for name in ("task", "controls", "beats", "temperature", "ending", "bars")}
    return {
        **kept,
        "model": model.id,
        "piece": record.get("parent"),
        "parts": _rewritten_parts(piece),
        "seed": None,
    }


def card(piece: StoredPiece, models: Mapping[str, Model]) -> dict[str, Any]:
    record = piece.record
    if "run" in record:
        made_by = [record["run"], f"seed {record.get('seed')}", f"temperature {record.get('temperature')}"]
        facts = {"Asked for": _asked_for(piece), "Came out": _came_out(piece), "Made by": made_by}
    else:
        guesses = [warning.replace("_", " ") for warning in record.get("warnings", ())]
        facts = {
            "Opened from": [record.get("opened_file", "")],
            "It has": _came_out(piece),
            "Warnings": guesses,
        }
    lacking = what_is_lacking(record.get("marks") or (), own_format(piece.score.source), _SCORE_FORMATS)
    facts["Your file"] = [" ".join(filter(None, [*record.get("remarks", ()), lacking]))]
    return {
        "number": piece.number,
        "title": piece.score.title or record.get("opened_file") or "Untitled",
        "facts": {name: " · ".join(filter(None, words)) for name, words in facts.items() if any(words)},
        "parent": record.get("parent"),
        "order": _order_again(piece, models),
    }
