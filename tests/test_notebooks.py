"""What nbval does not check: it would pass a notebook that was saved without being run."""

import re
from pathlib import Path

import nbformat
import pytest

from parameters import INDEX, experiments, full_parameters

ROOT = Path(__file__).parents[1]
NOTEBOOKS = experiments(ROOT)
EXECUTED = NOTEBOOKS + sorted(ROOT.glob("results/*/*.ipynb"))
ABSOLUTE_PATH = re.compile(r"(?<![\w.:/<>~)}\]])/[a-zA-Z][\w.-]*/[\w.-]+|\b[A-Z]:\\Users\\")


def name(path):
    return path.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("path", EXECUTED, ids=name)
def test_executed_once_from_top_to_bottom(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not [output for cell in cells for output in cell.outputs if "ename" in output]


@pytest.mark.parametrize("path", EXECUTED, ids=name)
def test_no_absolute_paths(path):
    for cell in nbformat.read(path, 4).cells:
        texts = [cell.source]
        for output in cell.get("outputs", ()):
            texts += [output.get("text", ""), output.get("data", {}).get("text/plain", "")]
        assert not ABSOLUTE_PATH.findall("\n".join(texts))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_full_parameters_match_the_parameters_cell(path):
    assert full_parameters(path, {}), "the full run would be the quick run"


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_no_cell_opts_out_of_nbval(path):
    assert not re.search(r"nbval[-_](skip|ignore)", path.read_text(encoding="utf-8"), re.IGNORECASE)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name)
def test_it_asserts_something_in_cells_that_are_short(path):
    cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert re.search(r"^\s*assert ", "\n".join(cells), re.MULTILINE)
    assert [cell for cell in cells if len(cell.splitlines()) > 20] == []


def test_the_index_and_the_parameters_files_list_every_notebook():
    index = "\n".join(
        cell.source for cell in nbformat.read(ROOT / f"notebooks/{INDEX}.ipynb", 4).cells
    )
    names = {path.stem for path in NOTEBOOKS}
    assert set(re.findall(r"\]\((\w+)\.ipynb\)", index)) == names
    assert {path.stem for path in ROOT.glob("notebooks/parameters/*")} == names
