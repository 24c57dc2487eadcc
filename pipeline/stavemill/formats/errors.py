"""The one error that reading a score can raise."""

from stavemill.common import StavemillError


class ScoreError(StavemillError):
    """A file that cannot be read as a score.

    Args:
        reason: A short, stable code, such as "malformed_xml". docs/reading.md lists them.
        detail: The cause and the remedy.
        name: The file's name, which the public reading functions fill in.
    """

    def __init__(self, reason: str, detail: str, name: str = "") -> None:
        # Passing all three up lets the error be pickled between processes.
        super().__init__(reason, detail, name)
        self.reason = reason
        self.detail = detail
        self.name = name

    def __str__(self) -> str:
        return f"{self.name}: {self.detail}" if self.name else self.detail
