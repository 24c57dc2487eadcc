"""Finding the scores that are versions of one piece."""

from stavemill.dataset.works.fingerprints import fingerprint, join_fingerprints, notes_hash
from stavemill.dataset.works.grouping import group_works, shares_work

__all__ = ["fingerprint", "group_works", "join_fingerprints", "notes_hash", "shares_work"]
