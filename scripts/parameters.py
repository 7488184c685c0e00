"""Choosing notebooks and their parameters, with every mistake caught before anything runs."""

import ast
import difflib
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nbformat
import yaml

INDEX = "00_index"


class UsageError(ValueError):
    """A mistake in the command, a parameters file or a parameters cell."""


class _Loader(yaml.SafeLoader):
    """YAML that reads 1e-4 as a number; PyYAML alone would pass it on as a string."""


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.?\d*|\.\d+)[eE][-+]?\d+$"), "-+.0123456789"
)


def experiments(root: Path) -> list[Path]:
    """List every notebook but the index, which holds no code."""
    return sorted(path for path in root.glob("notebooks/*.ipynb") if path.stem != INDEX)


def choose(root: Path, only: str) -> list[Path]:
    """Find the notebooks that `only` lists by name or number, or all of them if it is empty."""
    notebooks = experiments(root)
    chosen: set[Path] = set()
    for word in only.replace(",", " ").split():
        name = Path(word).stem.zfill(2)
        found = {path for path in notebooks if name in (path.stem, path.stem.split("_")[0])}
        if not found:
            raise UsageError(
                f"There is no notebook {word!r}. {_hint(name, (p.stem for p in notebooks))}"
            )
        chosen |= found
    return sorted(chosen) or notebooks


def parse_overrides(text: str) -> dict[str, Any]:
    """Read `name=value` words, each value in YAML."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise UsageError(f"Cannot read SET={text!r}: {error}.") from error
    overrides = {}
    for word in words:
        name, _, value = word.partition("=")
        if not value:
            raise UsageError(f"SET takes name=value, with no spaces inside, but got {word!r}.")
        overrides[name] = _load(value, f"SET {word}")
    return overrides


def full_parameters(notebook: Path, overrides: dict[str, Any]) -> dict[str, Any]:
    """Read a notebook's parameters file and apply the overrides, checking every name."""
    file = notebook.parent / "parameters" / f"{notebook.stem}.yaml"
    place = f"notebooks/parameters/{file.name}"
    if not file.exists():
        raise UsageError(f"{notebook.name} needs its full parameters in {place}.")
    values = _load(file.read_text(encoding="utf-8"), place) or {}
    if not isinstance(values, dict):
        raise UsageError(f"{place} must hold lines of the form 'name: value'.")
    known = _declared(notebook) - {"output_dir"}
    for origin, names in ((place, values), ("SET (choose notebooks with ONLY)", overrides)):
        for name in names:
            if name not in known:
                hint = _hint(str(name), known)
                raise UsageError(f"{origin}: {notebook.name} has no parameter {name!r}. {hint}")
    return values | overrides


def _declared(notebook: Path) -> set[str]:
    cells = nbformat.read(notebook, 4).cells
    sources = [cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ())]
    if len(sources) != 1:
        raise UsageError(f"{notebook.name} needs one cell tagged 'parameters', not {len(sources)}.")
    variables = [node for node in ast.walk(ast.parse(sources[0])) if isinstance(node, ast.Name)]
    names = {node.id for node in variables if isinstance(node.ctx, ast.Store)}
    if "output_dir" not in names:
        raise UsageError(f"The parameters cell of {notebook.name} must set output_dir = None.")
    return names


def _load(text: str, place: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise UsageError(f"{place} is not valid YAML: {error}") from error


def _hint(word: str, choices: Iterable[str]) -> str:
    choices = sorted(choices)
    close = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choices: {', '.join(choices) or 'none'}."
