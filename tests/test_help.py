"""Every public name explains itself under `?`, and its examples run."""

import doctest
import importlib
import inspect
import re
import warnings

import numpy as np
import pytest

import workbench

PACKAGES = [workbench, *(importlib.import_module(f"workbench.{name}") for name in workbench._PACKAGES)]


def is_ours(item):
    return callable(item) and str(getattr(item, "__module__", "")).startswith("workbench.")


def members(item):
    names = dir(item) if inspect.isclass(item) else ()
    found = [getattr(item, name, None) for name in names if not name.startswith("_")]
    return [getattr(member, "__func__", member) for member in found if is_ours(member)]


EXPORTED = [
    item for package in PACKAGES for name in package.__all__ if is_ours(item := getattr(package, name))
]
PUBLIC = list(dict.fromkeys(each for item in EXPORTED for each in [item, *members(item)]))


def section(item, title):
    found = re.search(rf"^{title}\n-+\n(.*?)(?=^\w[\w ]*\n---|\Z)", inspect.getdoc(item), re.M | re.S)
    return found[1] if found else ""


def entries(text):
    return [
        name for line in re.findall(r"^(\S.*?)(?: : .*)?$", text, re.M) for name in re.findall(r"\w+", line)
    ]


def gaps(item):
    """A record may list its fields as Attributes, and a See Also may lead to the example."""
    if not inspect.getdoc(item):
        yield "no docstring"
        return
    if inspect.isclass(item) and issubclass(item, BaseException | dict):  # these have no signature
        return
    signature, described = inspect.signature(item), entries(section(item, "Parameters"))
    names = [name for name in signature.parameters if name not in ("self", "cls") and name[0] != "_"]
    if lacking := [name for name in names if name not in described + entries(section(item, "Attributes"))]:
        yield f"Parameters lacks {', '.join(lacking)}"
    takes_more = any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values())
    if not takes_more and (strange := [name for name in described if name not in names]):
        yield f"it takes no {', '.join(strange)}"
    returns = not inspect.isclass(item) and signature.return_annotation not in (None, "None")
    if returns and names and not section(item, "Returns"):
        yield "no Returns"
    if item in EXPORTED and not section(item, "Examples"):
        if item.__name__ in workbench.__all__:
            yield "no Examples"
        elif not section(item, "See Also"):
            yield "neither Examples nor See Also"


def name_of(item):
    return f"{item.__module__}.{item.__qualname__}" if callable(item) else item.__name__


def test_every_public_name_describes_its_parameters_and_leads_to_an_example():
    found = [f"{name_of(item)}: {'; '.join(gaps(item))}" for item in PUBLIC if any(gaps(item))]
    assert not found, "\n".join(sorted(found))


def test_a_gap_is_found():
    def unclear(size, colour) -> int:
        """Something.

        Parameters
        ----------
        size, color : int
            Not the colour.
        """

    assert list(gaps(unclear)) == ["Parameters lacks colour", "it takes no color", "no Returns"]


@pytest.mark.parametrize(
    "item", [item for item in PACKAGES + PUBLIC if ">>>" in (item.__doc__ or "")], ids=name_of
)
def test_the_example_runs_in_an_empty_folder(item, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = {"np": np} | {
        each.__name__: each for each in EXPORTED
    }  # a method's example need not import these
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(item), given, name_of(item), None, 0)
    complaints = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", workbench.bart.ConvergenceWarning)  # examples are kept short
        doctest.DocTestRunner(verbose=False).run(example, out=complaints.append)
    assert not complaints, "".join(complaints)


def test_tab_reaches_every_public_name_and_nothing_else():
    assert {"interpret", "BARTRegressor", "load_dataset"} <= set(dir(workbench))
    assert all(getattr(workbench, name).__doc__ for name in dir(workbench))
    assert not hasattr(workbench, "BARTRegresor")
