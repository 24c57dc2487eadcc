"""Progress bars for long downloads and archives."""

from rich.console import Console
from rich.progress import DownloadColumn, Progress


def byte_bars() -> Progress:
    """A display that shows only on a terminal, and leaves nothing behind."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), DownloadColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
