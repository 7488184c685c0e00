"""What a result was made from: a fingerprint of its inputs, and a record for the reader."""

import hashlib
import json
import os
import platform
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import nbformat
import psutil

_PACKAGES = ("numba", "llvmlite", "numpy", "scipy", "scikit-learn", "pandas", "matplotlib")
_PEERS = ("cvxpy", "clarabel", "python-crfsuite", "sklearn-crfsuite")


def fingerprint(notebook: Path, parameters: dict[str, Any]) -> str:
    """Hash all that a run depends on. The notebook's saved quick outputs are no part of it."""
    root = notebook.parent.parent
    code = [*root.glob("hybridlib/**/*.py"), *root.glob("notebooks/*.py")]
    cells = [(cell.cell_type, cell.source) for cell in nbformat.read(notebook, 4).cells]
    inputs = (cells, parameters, digest(root, code), _versions())
    return hashlib.sha256(repr(inputs).encode()).hexdigest()


def digest(folder: Path, files: Iterable[Path]) -> str:
    """Hash the contents of files, and their names within `folder`."""
    total = hashlib.sha256()
    for file in sorted(filter(Path.is_file, files)):
        total.update(file.relative_to(folder).as_posix().encode())
        total.update(hashlib.sha256(file.read_bytes()).digest())
    return total.hexdigest()


def write_record(
    folder: Path, parameters: dict[str, Any], data: dict[str, Any], seconds: float
) -> None:
    """Write run.json. `data` maps each loader that was called to its checksums or "stand-in"."""
    record = {
        "parameters": parameters,
        "data": data,
        "versions": _versions(),
        "hardware": _hardware(),
        "seconds": round(seconds, 1),
    }
    (folder / "run.json").write_text(json.dumps(record, indent=2, default=str) + "\n")


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _PACKAGES + _PEERS:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def _hardware() -> dict[str, Any]:
    # On Linux, platform.processor() gives the architecture at best.
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": next(models, platform.processor() or "unknown"),
        "cores": len(os.sched_getaffinity(0))
        if hasattr(os, "sched_getaffinity")
        else os.cpu_count(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
    }
