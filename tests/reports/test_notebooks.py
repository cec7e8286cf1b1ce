"""Every bundled notebook can be used by hand and under bare papermill, and the tutorials run."""

import ast
import re

import papermill
import pytest

from notebook_runs import offline_page
from workbench.reports import run_notebook
from workbench.reports.jobs import bundled_notebooks, read_notebook
from workbench.reports.parameters import declared_parameters

STUDIES = bundled_notebooks()


@pytest.mark.parametrize("name", STUDIES)
def test_papermill_shows_every_parameter_with_its_help(name):
    found = papermill.inspect_notebook(STUDIES[name])
    assert list(found) == list(declared_parameters(read_notebook(name)[1]))
    assert [key for key, parameter in found.items() if not parameter["help"]] == []


@pytest.mark.parametrize("name", STUDIES)
def test_it_opens_with_its_question_and_what_to_edit(name):
    _, notebook = read_notebook(name)
    title, instructions, *rest = notebook.cells
    assert "instructions" in instructions.metadata.tags and "`tiny` is only for tests" in instructions.source
    code = [cell.source for cell in rest if cell.cell_type == "code"]
    nodes = list(ast.walk(ast.parse("\n".join(code[1:]))))
    question = title.source.splitlines()[0].removeprefix("# ")
    assert "Report.start(" in code[1] and f'"{question}"' in code[1]
    assigned = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    assert not assigned & declared_parameters(notebook).keys()


def test_the_first_tutorial_ends_with_a_map_of_the_others():
    linked = re.findall(r"\]\((\w+)\.ipynb\)", read_notebook("00_start_here")[1].cells[-1].source)
    assert sorted(["00_start_here", *linked]) == sorted(bundled_notebooks(tutorials=True))


def test_the_second_tutorial_runs(tmp_path):
    """test_jupyterlab.py runs the first."""
    page = offline_page(run_notebook("01_your_own_model", tmp_path, {"n_sweeps": 30, "repeats": 1}))
    scores, times = (
        [[cell.text for cell in row.select("td")] for row in body.select("tr")] for body in page("tbody")
    )
    plain, censored = map(float, scores[1])
    assert abs(censored) < abs(plain)  # the bias on the heavy birds
    assert [row[1] == "ok" for row in times] == [True, True, False]
