"""The small real tables that ship with the package. data/README.md gives their sources."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from workbench.bundled_files import bundled_folder

if TYPE_CHECKING:
    import pandas as pd

TARGETS = {
    "diamonds": "price",
    "penguins": "body_mass_g",
    "glass": "Type",
    "spam": "type",
    "letter": "letter",
    "shuttle": "Class",
    "nhefs": "wt82_71",
    "fatalities": "deaths",
    "veteran": "time",
}


def table_path(data: str | Path) -> Path:
    """The file `data`, or else the bundled table of that name."""
    path = Path(data).expanduser()
    if path.is_file():
        return path
    if data not in TARGETS:
        raise FileNotFoundError(
            f"{str(data)!r} is neither a file nor a bundled table ({', '.join(TARGETS)})."
        )
    return bundled_folder("data") / f"{data}.csv.gz"


def load_dataset(name: str) -> pd.DataFrame:
    """A bundled table, by name."""
    from workbench.tables.read import read_table

    return read_table(table_path(name))
