"""Composing, one job at a time, on a thread of its own: a page can follow it, cancel it, or reload meanwhile."""

import re
import secrets
import threading
import traceback
from collections.abc import Callable

from stavemill.common import StavemillError
from stavemill.generate.generator import OnProgress

POLL_SECONDS = 0.5
"""How long a poll waits for the job to end before it answers."""
_COMMAND_LINE_REMEDY = re.compile(r", or [^.]* --[a-z][^.]*| Or [^.]* --[a-z][^.]*\.")
"""A second remedy that names an option, which a page does not have."""


class _Cancelled(Exception):
    pass


class Job:
    def __init__(self, work: Callable[[OnProgress], int | None]) -> None:
        self.id = secrets.token_hex(4)
        self.share = 0.0
        self.piece: int | None = None
        self.error: str | None = None
        self.is_cancelled = False
        self.ended = threading.Event()
        # A daemon, so that Ctrl+C does not wait for the piece.
        threading.Thread(target=self._run, args=[work], daemon=True).start()

    def _report(self, share: float) -> None:
        if self.is_cancelled:
            raise _Cancelled
        self.share = share

    def _run(self, work: Callable[[OnProgress], int | None]) -> None:
        try:
            self.piece = work(self._report)
        except _Cancelled:
            pass
        except (StavemillError, OSError) as error:
            self.error = _COMMAND_LINE_REMEDY.sub("", str(error))
        except Exception as error:
            traceback.print_exc()
            self.error = (
                f"Composing failed with {type(error).__name__}. The studio's terminal has the details."
            )
        finally:
            self.ended.set()


class Jobs:
    def __init__(self) -> None:
        self._latest: Job | None = None
        self._starting = threading.Lock()

    def start(self, work: Callable[[OnProgress], int | None]) -> Job | None:
        """The new job, or None while another runs. None is queued, so impatient clicks cannot pile up work."""
        if self._latest:
            self._latest.ended.wait(10 if self._latest.is_cancelled else POLL_SECONDS)
        with self._starting:
            if self._latest and not self._latest.ended.is_set():
                return None
            self._latest = Job(work)
            return self._latest
