"""The one error that reading a score can raise."""

from stavemill.common import StavemillError


class ScoreError(StavemillError):
    """A file that cannot be read as a score.

    `reason` is a short, stable code, such as "malformed_xml"; docs/reading.md lists them. `detail` gives
    the cause and the remedy. `name` is filled in by the public function that was called.
    """

    def __init__(self, reason: str, detail: str, name: str = "") -> None:
        # Passing all three up lets the error be pickled between processes.
        super().__init__(reason, detail, name)
        self.reason = reason
        self.detail = detail
        self.name = name

    def __str__(self) -> str:
        return f"{self.name}: {self.detail}" if self.name else self.detail
