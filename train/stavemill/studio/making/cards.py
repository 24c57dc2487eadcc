"""What the page says of a piece: what was asked for, what came out, and how to ask again."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from stavemill.analysis.harmony import find_key
from stavemill.formats.editing import own_format
from stavemill.formats.losses import listed
from stavemill.generate.own_file import what_is_lacking
from stavemill.score import Track
from stavemill.score.bars import bar_edges
from stavemill.studio.making.pieces import StoredPiece
from stavemill.studio.models import Model
from stavemill.studio.playback import seconds_of
from stavemill.tokenize.controls import control_named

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
    facts.append(find_key(score) or "")
    minutes, seconds = divmod(int(seconds_of(score)), 60)
    facts += [_counted(len(score), "note"), f"{minutes}:{seconds:02d}"]
    return [*facts, _ENDINGS.get(piece.record.get("ended", ""), "")]


def _rewritten_parts(piece: StoredPiece) -> list[int]:
    tracks = np.isin(np.arange(len(piece.score.tracks)), piece.record.get("parts") or [])
    return np.unique(piece.part_of_track[tracks]).tolist()


def _order(piece: StoredPiece) -> dict[str, Any]:
    """What the page asked for, or would have for a sample of `train generate`."""
    record = piece.record
    if "order" in record:
        return record["order"]
    kept = {name: record.get(name) for name in ("task", "controls", "beats", "temperature", "ending", "bars")}
    return kept | {"piece": record.get("parent"), "parts": _rewritten_parts(piece)}


def _bars(bars: Sequence[int]) -> str:
    return f"bar {bars[0]}" if bars[0] == bars[1] else f"bars {bars[0]}–{bars[1]}"


def _asked_for(piece: StoredPiece) -> list[str]:
    record, order = piece.record, _order(piece)
    source, bars = f"piece {record['parent']}" if record.get("parent") else "a score", record.get("bars")
    passage = f"{_bars(bars)} of {source}" if bars else source
    names = part_names(piece)
    tasks = {
        "continue": f"continue {source} after bar {bars[1]}" if bars else f"continue {source}",
        "accompany": f"add a part to {passage}",
        "rewrite": f"rewrite {_listed([names[part] for part in _rewritten_parts(piece)])} in {passage}",
        "like": f"like {passage}",
    }
    facts = [tasks[order["task"]]] if order["task"] in tasks else []
    facts += [
        _listed(values).replace("-", " ")
        if name == "instrument"
        else f"{control_named(name).title.lower()}: {_listed(values)}"
        for name, values in record.get("controls", {}).items()
    ]
    facts += _planned(order if "order" in record else record.get("plan", {}))
    length = [_counted(order["beats"], "beat")] if order["beats"] else []
    return [*(facts or ["anything"]), *length, "with an ending" if record.get("ending") else ""]


def _planned(plan: Mapping[str, Any]) -> list[str]:
    facts = [f"{name}: {plan[name]}" for name in ("chords", "form", "like") if plan.get(name)]
    if typed := plan.get("typed_chords"):
        facts.append(f"chords: {_listed([f'{text} in bar {bar}' for bar, text in typed.items()])}")
    for name, title in (("density", "density"), ("ranges", "range")):
        if wishes := plan.get(name):
            pairs = [("", wishes)] if isinstance(wishes, str) else wishes.items()
            facts.append(f"{title}: {_listed([f'{part} {value}'.strip() for part, value in pairs])}")
    return [*facts, "with a pickup"] if plan.get("pickup") else facts


def _order_again(piece: StoredPiece, models: Mapping[str, Model]) -> dict[str, Any] | None:
    """The same order with a new seed, if its run and the piece that it worked on are at hand."""
    record = piece.record
    by_name = {model.run.name: model for model in models.values()}
    model = models.get(record.get("weights", "")) or by_name.get(record.get("run", ""))
    is_known = "order" in record or not record.get("plan")
    if not (model and is_known and (record.get("task") == "new" or record.get("parent"))):
        return None
    return _order(piece) | {"model": model.id, "seed": None}


def title(piece: StoredPiece) -> str:
    """The tune's name, and what tells this version from the others."""
    record, names = piece.record, part_names(piece)
    name = piece.score.title or PurePath(record.get("opened_file") or "Untitled").stem
    where = f" in {_bars(record['bars'])}" if record.get("bars") else ""
    changes = []
    match record.get("task"):
        case "continue":
            changes.append("continued")
        case "accompany":
            added = _listed(record.get("controls", {}).get("instrument", ["a part"])).replace("-", " ")
            changes.append(f"{added} added{where}")
        case "rewrite":
            parts = [names[part] for part in _rewritten_parts(piece)]
            changes.append(f"{listed(parts) + ' ' if 0 < len(parts) < 3 else ''}rewritten{where}")
    if record.get("batch"):
        changes.append(f"take {record['index'] + 1}")
    return f"{name} ({', '.join(changes)})" if changes else name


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
    if record.get("unchanged"):
        facts["Warnings"] = ["Every try gave the same notes as before. Ask for a more adventurous one."]
    lacking = what_is_lacking(record.get("marks") or (), own_format(piece.score.source), _SCORE_FORMATS)
    facts["Your file"] = [" ".join(filter(None, [*record.get("remarks", ()), lacking]))]
    return {
        "number": piece.number,
        "title": title(piece),
        "facts": {name: " · ".join(filter(None, words)) for name, words in facts.items() if any(words)},
        "parent": record.get("parent"),
        "order": _order_again(piece, models),
    }
