from pathlib import Path

import nbformat
from nbclient import NotebookClient

TUTORIAL = Path(__file__).parents[2] / "examples/tutorial.ipynb"


def test_the_tutorial_runs_in_a_real_kernel_and_displays_the_report(tmp_path):
    notebook = nbformat.read(TUTORIAL, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": str(tmp_path)}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    pages = [output.get("data", {}).get("text/html", "") for output in outputs]
    assert any(page.startswith("<iframe") and "Ship retriever=BM25" in page for page in pages)
    assert "Logged to MLflow" in outputs[-1]["text"]
