import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from stavemill.common.cli import run_app

ROOT = Path(__file__).parents[1]
HEAVY = {"numpy", "torch", "pyarrow", "polars", "dask", "requests", "rich", "flask"}


@pytest.mark.parametrize("name", ["pipeline", "scraper", "tokenize", "train"])
def test_the_source_roots_are_not_packages(name):
    assert list((ROOT / name / "stavemill").glob("*/__init__.py"))
    assert not (ROOT / name / "__init__.py").exists() and not (ROOT / name / "stavemill/__init__.py").exists()


@pytest.mark.parametrize("command", ["pipeline", "scraper", "train"])
def test_help_imports_nothing_heavy(command, tmp_path):
    (tmp_path / "train.py").write_text("raise SystemExit('a script of the user was imported')")
    script = Path(sys.executable).with_name(command)
    done = subprocess.run(
        [sys.executable, "-X", "importtime", script, "--help"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "Commands:" in done.stdout and "typer" in imported and not imported & HEAVY


def test_an_error_of_the_system_names_the_path_and_a_remedy(tmp_path, capsys):
    for action, message in (
        ((tmp_path / "a.toml").read_text, f"{tmp_path}/a.toml: No such file or directory. Check the path."),
        (tmp_path.read_text, f"{tmp_path}: Is a directory. Name a file."),
    ):
        with pytest.raises(SystemExit, match="1"):
            run_app(action)
        assert capsys.readouterr().err == f"error: {message}\n"


def test_output_is_utf_8_in_any_locale():
    program = r"from stavemill.common.cli import run_app; run_app(lambda: print('\xc9t\xe9'))"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert printed.decode().strip() == "Été"


def test_sockets_beyond_loopback_are_refused():
    # Only the audit event is raised: no socket is opened.
    sys.audit("socket.connect", None, ("127.0.0.1", 80))
    with pytest.raises(ConnectionRefusedError):
        sys.audit("socket.connect", None, ("example.invalid", 80))
    child = "import sys; sys.audit('socket.getaddrinfo', 'example.invalid', 80)"
    assert (
        "only use loopback"
        in subprocess.run([sys.executable, "-c", child], capture_output=True, text=True).stderr
    )


def test_colabs_numerical_libraries_need_no_upgrade():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    allowed = {each.name: each.specifier for each in map(Requirement, dependencies)}
    colab = {
        "numpy": "2.1.3",
        "pyarrow": "18.1.0",
        "numba": "0.61.2",
        "torch": "2.11.0",
        "fsspec": "2025.3.0",
    }
    assert [name for name, version in colab.items() if version not in allowed[name]] == []
