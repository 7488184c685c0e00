"""Writing results/README.md from the claims that the notebooks recorded."""

import csv
import re
from pathlib import Path

from parameters import experiments

_COLUMNS = ("source", "claim", "printed", "measured", "verdict")
_SOURCES = ("paper", "slides", "ours")
_INTRODUCTION = """\
# Results

Each claim of the two sources, beside what was measured here. *paper* is the hybrid-loss paper of
Shi, Reid and Caetano, *slides* is Memisevic's "CRFs in the dual", and *ours* goes beyond both.
`make reproduce` and `make benchmark` write this page from the notebooks' own runs: don't edit it.
"""
_RUNS = """\
Each folder holds the executed notebook, its tables (CSV) and figures (PNG), and `run.json`, which
records the parameters, data checksums, package versions, hardware and run time.
"""


def write_readme(root: Path) -> None:
    """Tabulate the claims of every notebook that has a folder in results/."""
    claims, runs = [], []
    for notebook in experiments(root):
        name, folder = notebook.stem, root / "results" / notebook.stem
        if not folder.is_dir():
            runs.append([f"`{name}`", "not run in full yet"])
            continue
        link = f"[{name}]({name}/{notebook.name})"
        files = sorted(file.name for file in folder.glob("[!.]*") if file.name != notebook.name)
        runs.append([link, ", ".join(f"[{_escape(file)}]({name}/{file})" for file in files)])
        if "claims.csv" in files:
            with open(folder / "claims.csv", encoding="utf-8", newline="") as lines:
                for row in csv.DictReader(lines):
                    claims.append([*(_escape(row[column]) for column in _COLUMNS), link])
    claims.sort(key=lambda row: _SOURCES.index(row[0]))
    sections = [
        _INTRODUCTION,
        "## Claims\n",
        _table([*map(str.capitalize, _COLUMNS), "Notebook"], claims),
        "## Runs\n",
        _RUNS,
        _table(["Notebook", "Files"], runs),
    ]
    (root / "results").mkdir(exist_ok=True)
    (root / "results" / "README.md").write_text("\n".join(sections), encoding="utf-8")


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _escape(text: str) -> str:
    """Keep text as text, on one line of a Markdown table."""
    return re.sub(r"[\\`*_\[\]<>|$~&]", r"\\\g<0>", " ".join(text.split()))
