"""Keep signs that stand for whole bars from hiding new notes: multi-bar rests, bar repeats and slashes."""

from collections.abc import Collection, Sequence

from stavemill.formats.musicxml.splicing.document import remove, select
from stavemill.formats.musicxml.splicing.parts import Part
from stavemill.formats.notation.written import WrittenPart
from stavemill.formats.xml_tree import Node

_STYLES = "measure/attributes/measure-style/*[self::measure-repeat or self::beat-repeat or self::slash]"


def repeating_bars(written: WrittenPart, rewritten: Collection[int]) -> list[int]:
    """The bars whose repeat sign stands for a rewritten bar. They have to be written out to sound as they did."""
    return [sign.bar for sign in written.bar_repeats if sign.bar - sign.distance in rewritten]


def break_multiple_rests(parts: Sequence[Part], rewritten: Collection[int]) -> None:
    """A multi-bar rest hides its bars in every part, so it goes if any part has new notes there."""
    for part in parts:
        for rest in select(part.node, "measure/attributes/measure-style/multiple-rest[. > 1]"):
            first = part.bar_of(rest)
            if any(
                bar in rewritten
                for bar in range(first, min(first + rest.text().as_int(), len(part.measures)))
            ):
                _remove_style(rest)


def pause_styles(part: Part, rewritten: Collection[int]) -> None:
    """Stop each bar repeat, beat repeat or run of slashes before the rewritten bars, and start it again after."""
    by_kind: dict[tuple[str, str], dict[int, list[Node]]] = {}
    for sign in select(part.node, _STYLES):
        kind = sign.name(), sign.parent().attribute("number").value()
        by_kind.setdefault(kind, {}).setdefault(part.bar_of(sign), []).append(sign)
    for signs in by_kind.values():
        start, is_shown = None, False
        for bar, measure in enumerate(part.measures):
            own = signs.get(bar, [])
            if bar in rewritten and is_shown:
                _restate(measure, start, "stop")
            elif bar not in rewritten and start and not is_shown and not own:
                _restate(measure, start, "start")
            for sign in own:
                is_start = sign.attribute("type").value() == "start"
                start = part.document.parse("<copy/>").append_copy(sign.parent()) if is_start else None
                if bar in rewritten or not (is_start or is_shown):
                    _remove_style(sign)
                is_shown = is_start and bar not in rewritten
            is_shown = bool(start) and bar not in rewritten


def _restate(measure: Node, style: Node, end: str) -> None:
    copy = measure.prepend_child("attributes").append_copy(style)
    copy.remove_attribute("id")
    select(copy, "*")[0].attribute("type").set_value(end)


def _remove_style(sign: Node) -> None:
    attributes = sign.parent().parent()
    remove([sign.parent() if len(select(attributes, "*")) > 1 else attributes])
