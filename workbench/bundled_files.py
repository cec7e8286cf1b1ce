"""Where the notebooks and tables that ship with the package are."""

from pathlib import Path
from typing import Any, Literal

_PACKAGE = Path(__file__).parent


def bundled_folder(name: Literal["notebooks", "data"]) -> Path:
    """In a checkout this is the checkout's own folder, so that edits count without a rebuild."""
    installed = _PACKAGE / "bundled" / name
    return installed if installed.is_dir() else _PACKAGE.parent / name


def built_from() -> dict[str, Any]:
    """The commit that an installed package was built from, and whether it had changes. None if unknown."""
    stamp = _PACKAGE / "bundled" / "commit.txt"
    commit, _, dirty = (stamp.read_text("ascii").strip() if stamp.is_file() else "").partition("-")
    return {"commit": commit or None, "dirty": bool(dirty) if commit else None}
