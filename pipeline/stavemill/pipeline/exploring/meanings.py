"""The subsets and the catalog's reasons, in words for someone who has not read the docs."""

SUBSET_MEANINGS = {
    "full": "Every usable score.",
    "metadata": "The usable scores that a metadata record describes.",
    "genre": "The usable scores whose record gives a genre.",
}

REASON_MEANINGS = {
    "unreadable_file": "The file could not be opened. Each build tries it again.",
    "unsupported_format": "It is in a format, or a version of one, that stavemill does not read.",
    "empty_file": "The file has no bytes.",
    "not_a_score": "It is named like a score, and holds something else.",
    "malformed_zip": "Its zip container is damaged, cut short or encrypted.",
    "malformed_xml": "Its XML is damaged or cut short.",
    "malformed_midi": "The MIDI file is too damaged to play.",
    "malformed_json": "It is not valid JSON.",
    "malformed_abc": "A line of the tune has an impossible length or field.",
    "malformed_score": "It holds an impossible value, such as a negative duration.",
    "several_tunes": "It holds several pieces where one was expected.",
    "not_converted": "music21 cannot convert the **kern or MEI file.",
    "xml_entities": "Its XML defines entities, which are never expanded.",
    "jump_loop": "Its jumps would play for ever.",
    "too_large": "It is past a limit of size.",
    "no_notes": "It is well formed and plays nothing.",
    "timeout": "Reading it took longer than --timeout. Each build tries it again.",
    "crashed": "Reading it ended the worker, twice. Each build tries it again.",
    "out_of_memory": "The machine ran out of memory on it. Each build tries it again.",
    "internal_error": "stavemill failed on it.",
    "missing": "The manifest lists it, and the sources lack it.",
    "differs": "The sources have other bytes under its name than the manifest lists.",
    "no_encodable_notes": "The encoding holds none of its notes.",
    "nearly_empty": "It has very few notes, or very few for its length. --keep nearly_empty keeps it.",
    "unfinished": "A long run of empty bars follows its last note. --keep unfinished keeps it.",
    "exercise": "It repeats one figure, as a scale or a drill does. --keep exercise keeps it.",
    "joins_splits": "It is like works in two splits, so it could leak in either.",
    "held_out_work": "It is, or may be, a new version of a work in a frozen or given holdout.",
    "where": "It does not meet --where.",
    "duplicate": "It has exactly the notes of another score, which is used in its place.",
    "withheld": "The release lists it, and leaves out its notes for their licence.",
    "not_in_manifest": "The manifest that was rebuilt does not list it.",
}

_OUTSIDE = {
    "full": "It came in after this subset was last built.",
    "metadata": "No metadata record describes it.",
    "genre": "It has no genre.",
}


def reason_meaning(reason: str, subset: str) -> str:
    return _OUTSIDE[subset] if reason == "not_in_subset" else REASON_MEANINGS.get(reason, "")
