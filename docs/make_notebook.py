"""Write the fine-tuning tutorial's notebook from its page. `make notebook` runs this."""

import json
import re
from pathlib import Path

PAGE = Path(__file__).with_name("tutorial-fine-tuning.md")
NOTEBOOK = PAGE.with_suffix(".ipynb")


def notebook() -> str:
    """Each of the page's Python blocks is a code cell, and the text between them is Markdown."""
    cells = []
    for index, text in enumerate(re.split(r"(?ms)^```python\n(.*?)^```$", PAGE.read_text(encoding="utf-8"))):
        code = {"cell_type": "code", "execution_count": None, "outputs": []}
        cell = code if index % 2 else {"cell_type": "markdown"}
        cells.append(cell | {"id": f"cell-{index}", "metadata": {}, "source": text.strip().splitlines(True)})
    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    document = {"cells": cells, "metadata": {"kernelspec": kernel}, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(document, indent=1) + "\n"


if __name__ == "__main__":
    NOTEBOOK.write_text(notebook(), encoding="utf-8", newline="\n")
