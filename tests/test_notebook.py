"""The example notebook runs in a real kernel."""

from pathlib import Path

import nbformat
from nbclient import NotebookClient


def test_the_notebook_shows_a_bar_a_plot_a_table_and_a_report():
    notebook = nbformat.read(Path(__file__).parents[1] / "docs" / "notebook.ipynb", as_version=4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("STEPS = 6000", "STEPS = 300").replace(
            "small = [", 'small = ["eval.episodes=1", '
        )
    NotebookClient(notebook, timeout=300).execute()
    _, training, table, _, report = [cell.outputs for cell in notebook.cells if cell.cell_type == "code"]
    assert "100%|" in "".join(output.get("text", "") for output in training)
    assert "image/png" in training[-1].data
    assert "eval/return_mean" in table[-1].data["text/html"]
    assert "bc" in report[-1].data["text/html"]
