"""The conditions of a measurement. Results are published, so this names no host, user or path."""

import os
import platform
import subprocess
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from forest_kernels import isa
from forest_kernels.cores import usable_cores
from workbench.bundled_files import built_from

PACKAGES = (
    *("forest-workbench", "numpy", "numba", "pandas", "scipy", "scikit-learn"),
    *("xgboost", "xgboost-cpu", "lightgbm", "treelite", "tl2cgen", "pylignum", "lleaves"),
    *("scikit-learn-intelex", "onnxruntime", "stochtree", "bartz", "jax", "shap", "woodelf-explainer"),
)
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


def machine_record() -> dict[str, Any]:
    """The processor, system, compiler, package versions and commit, ready for JSON.

    Examples
    --------
    >>> from workbench.bench import machine_record
    >>> "numpy" in machine_record()["packages"]
    True
    """
    return {
        "cpu": cpu_model(),
        "architecture": platform.machine(),
        "cores": usable_cores(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30, 1),
        "load": round(os.getloadavg()[0], 2),
        "isa_available": list(isa.available()),
        "isa": isa.current(),
        "os": f"{platform.system()} {platform.release().split('-')[0]}",
        "compiler": isa.build(),
        "python": platform.python_version(),
        "packages": {name: version for name in PACKAGES if (version := package_version(name))},
        "thread_limits": {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ},
        **_checkout(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def package_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def cpu_model() -> str:
    if platform.system() == "Darwin":
        return _output("sysctl", "-n", "machdep.cpu.brand_string") or platform.machine()
    # /proc/cpuinfo has no model name on ARM; lscpu has one everywhere.
    for line in (_output("lscpu") or "").splitlines():
        if line.strip().startswith("Model name:"):
            return line.partition(":")[2].strip()
    return platform.machine()


def _checkout() -> dict[str, Any]:
    root = Path(__file__).parents[2]
    # An installed wheel may lie inside somebody else's repository.
    commit = _output("git", "-C", root, "rev-parse", "HEAD") if (root / ".git").exists() else None
    if commit is None:
        return built_from()
    changes = _output("git", "--no-optional-locks", "-C", root, "status", "--porcelain", "--", ":!reports")
    return {"commit": commit, "dirty": bool(changes)}


def _output(*command: str | Path) -> str | None:
    try:
        environment = os.environ | {"LC_ALL": "C"}
        return subprocess.check_output(command, text=True, env=environment, stderr=subprocess.DEVNULL).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
