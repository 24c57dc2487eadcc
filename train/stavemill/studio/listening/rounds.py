"""What a listener is asked.

A condition can name the kind of run, so there are two rounds. The first asks about the quality of every sample.
Only once those marks are final does the second show the conditions, and ask how well they were met.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

from stavemill.studio.listening.ratings import QUALITY, Listener, StoredSample


@dataclass(frozen=True)
class Round:
    criteria: tuple[str, ...]
    samples: list[StoredSample]
    """In an order that is the listener's alone and never changes."""
    is_last: bool


def current_round(listener: Listener, samples: Mapping[str, StoredSample]) -> Round:
    order = sorted(listener.samples, key=lambda key: hashlib.sha256(f"{listener.id} {key}".encode()).digest())
    given = [samples[key] for key in order]
    conditioned = [sample for sample in given if sample.condition]
    if listener.has_seen_conditions:
        return Round(("adherence",), conditioned, is_last=True)
    return Round(QUALITY, given, is_last=not conditioned)
