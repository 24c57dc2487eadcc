"""Rewrites an MEI document in the terms of MEI 3, without editorial markup, which is all that music21 reads."""

from xml.etree.ElementTree import Element, SubElement

_MEI = "{http://www.music-encoding.org/ns/mei}"
_ALTERNATIVES = {"app": ("lem",), "choice": ("corr", "reg", "expan"), "subst": ("add",)}
"""Each holds several readings of a passage. The editor's is taken, or else the first."""
_WRAPPERS = {"add", "corr", "damage", "expan", "lem", "orig", "rdg", "reg", "sic", "supplied", "unclear"}
_AS_ATTRIBUTES = {"keySig": ("key", ("sig", "mode")), "meterSig": ("meter", ("count", "unit"))}


def simplify_mei(root: Element) -> None:
    parents = root.findall(_MEI + "music")
    while parents:
        parent = parents.pop()
        parent[:] = _edited_text(list(parent))
        parents += parent
    for definition in (*root.iter(_MEI + "scoreDef"), *root.iter(_MEI + "staffDef")):
        if signature := definition.get("keysig"):
            definition.set("key.sig", signature)
        for tag, (prefix, names) in _AS_ATTRIBUTES.items():
            child = definition.find(_MEI + tag)
            if child is not None:
                definition.attrib |= {
                    f"{prefix}.{name}": child.attrib[name] for name in names if child.get(name)
                }
    for group in list(root.iter(_MEI + "staffGrp")):
        for staff in group.findall(_MEI + "staffDef"):
            _name_instrument(staff, group)


def _edited_text(elements: list[Element]) -> list[Element]:
    """The elements, with editorial markup replaced by what the editor prints."""
    plain, waiting = [], elements[::-1]
    while waiting:
        element = waiting.pop()
        tag = element.tag.removeprefix(_MEI)
        if tag in _ALTERNATIVES and len(element):
            preferred = (each for each in element if each.tag.removeprefix(_MEI) in _ALTERNATIVES[tag])
            waiting.append(next(preferred, element[0]))
        elif tag in _WRAPPERS:
            waiting += reversed(element)
        else:
            plain.append(element)
    return plain


def _name_instrument(staff: Element, group: Element) -> None:
    """A piano's two staves have their name on the group."""
    if label := _label(staff) or _label(group):
        staff.set("label", label)
    if staff.find(_MEI + "instrDef") is None:
        if (shared := group.find(_MEI + "instrDef")) is not None:
            staff.append(shared)
        elif label or "trans.semi" in staff.attrib:  # Or music21 drops a name that it does not know.
            SubElement(staff, _MEI + "instrDef", {"midi.instrname": label})


def _label(element: Element) -> str:
    child = element.find(_MEI + "label")
    return element.get("label", "") if child is None else " ".join("".join(child.itertext()).split())
