"""The look and the error handling of the three commands."""

import errno
import sys

import typer

from stavemill.common.errors import StavemillError
from stavemill.common.files import is_in_use

_REMEDIES = {
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "Change its permissions, or use another path."),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "Free some space, then run the command again."),
    **dict.fromkeys((errno.EEXIST, errno.ENOTDIR), "A file is where a folder is needed. Use another path."),
    errno.EISDIR: "Name a file.",
    errno.ENOENT: "Check the path.",
}


def new_app(summary: str) -> typer.Typer:
    # Plain help: importing rich to draw boxes would double the time of `--help`.
    return typer.Typer(
        help=summary,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )


def _describe(error: OSError) -> str:
    if is_in_use(error):
        return f"{error.filename2 or error.filename}: {error.strerror}. Close any program that has it open."
    if error.errno not in _REMEDIES or not error.strerror:
        return str(error)
    # Of a rename's two paths, the second is the one that the user chose.
    path = error.filename2 or error.filename
    return f"{f'{path}: ' if path else ''}{error.strerror}. {_REMEDIES[error.errno]}"


def run_app(app: typer.Typer) -> None:
    """Run a command, turning the user's own problems into one message and exit status 1."""
    # Titles and paths are in any script, and a pipe's default encoding may not be.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app()
    except (StavemillError, OSError) as error:
        print(f"error: {_describe(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        sys.exit(1)
