import pytest

from workbench.studies.lists import as_lists


def test_what_bare_papermill_passes_becomes_a_list():
    given = {"tables": "iris, wine", "depths": 5, "peers": None, "trees": range(1, 3), "target": "a,b"}
    lists = as_lists(given, tables=str, depths=int, peers=str, trees=int)
    assert lists == {
        "tables": ["iris", "wine"],
        "depths": [5],
        "peers": None,
        "trees": [1, 2],
        "target": "a,b",
    }
    with pytest.raises(ValueError, match="tables must be a list, each item a whole number"):
        as_lists(given, tables=int)
