"""Finding the scores that are versions of one piece."""

from stavemill.dataset.works.fingerprints import fingerprint
from stavemill.dataset.works.grouping import group_works, shares_work

__all__ = ["fingerprint", "group_works", "shares_work"]
