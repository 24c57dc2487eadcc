"""A real `train studio`, for the browser to visit."""

import os
import re
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def studio(runs, ratings, fluidsynth):
    """Yields the address that the command prints."""
    command = [sys.executable, "-m", "stavemill.train", "studio", *runs, "--port", "0", "--ratings", ratings]
    environment = os.environ if fluidsynth else {**os.environ, "PATH": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
        finally:
            process.kill()
