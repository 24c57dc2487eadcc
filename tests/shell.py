"""The three commands, run in the tests' own process, where torch and Polars are imported only once."""

import os
import shlex
import subprocess
import tempfile
from importlib import import_module
from pathlib import Path

from typer import Typer
from typer.testing import CliRunner

from stavemill.common.cli import run_app

MODULES = {
    "pipeline": "stavemill.pipeline.cli",
    "scraper": "stavemill.scraper.cli",
    "train": "stavemill.commands.main",
}


def run(program, *arguments):
    """A result with `exit_code`, `stdout` and `stderr`. An error that would be a traceback is raised."""
    app, outer = import_module(MODULES[program]).app, Typer()
    outer.command()(lambda: run_app(lambda: app([*map(str, arguments)], prog_name=program)))
    return CliRunner().invoke(outer, catch_exceptions=False)


def output(program, *arguments):
    """What a command prints. It must succeed."""
    result = run(program, *arguments)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def run_script(script):
    """Run a bash script, in which each command is a function that hands its arguments to this process."""
    with tempfile.TemporaryDirectory() as folder:
        printed, (asked, asks), (answered, answers) = Path(folder, "output"), os.pipe(), os.pipe()
        functions = "".join(
            f'{name}() {{ echo {name} "$(printf "%q " "$PWD" "$@")" >&{asks}; read -r status <&{answered}; '
            f'cat {shlex.quote(str(printed))}; return "$status"; }}\n'
            for name in MODULES
        )
        bash = subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", functions + script], pass_fds=(asks, answered)
        )
        os.close(asks)
        os.close(answered)
        with bash, open(asked) as requests, open(answers, "w", buffering=1) as statuses:
            for line in requests:
                program, working_folder, *arguments = shlex.split(line)
                os.chdir(working_folder)
                result = run(program, *arguments)
                print(line, result.stderr)
                printed.write_text(result.stdout)
                print(result.exit_code, file=statuses)
    return bash.returncode
