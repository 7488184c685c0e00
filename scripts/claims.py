"""Writing results/README.md from the claims that the notebooks recorded."""

import csv
import re
from pathlib import Path

from parameters import experiments

Claim = dict[str, str]

SECTIONS = {"paper": "The paper", "slides": "The slides", "ours": "Beyond the sources"}
VERDICTS = ("holds", "holds in part", "fails", "undecided", "measured")
_INTRODUCTION = """\
# Results

Two sources are put to the test: the hybrid-loss paper of Shi, Reid and Caetano, and Memisevic's
slides "CRFs in the dual". `make reproduce` and `make benchmark` write this page from the notebooks'
own runs, so don't edit it.
"""
_KEY = """\
A claim *holds in part* if it needs a condition or a repair, or is true in some settings only. It is
*undecided* if the difference is within the noise, or changes with a *held-out tie*: a choice of α
and λ that held-out data cannot tell from the best. *Measured* marks a figure that tests no claim.
Brackets hold 95% intervals.

We worked from machine-read copies of both sources. Where a verdict turns on one symbol, as
Lemma 4's does, the slip may be the copy's.
"""
_RUNS = """\
Each folder holds the executed notebook, its tables (CSV) and figures (PNG), and `run.json`, which
records the parameters, data checksums, package versions, hardware and run time. Another processor
rounds differently, so its fits stop elsewhere within their tolerance. That can change a search's
choice between near ties, and a verdict whose interval ends near zero.
"""


def write_readme(root: Path) -> None:
    """Gather the claims and headlines of every notebook that has a folder in results/."""
    folders = [root / "results" / notebook.stem for notebook in experiments(root)]
    claims = [claim for folder in folders for claim in _read_claims(folder)]
    parts = [_INTRODUCTION]
    for source, title in SECTIONS.items():
        parts += [f"## {title}\n", _section([c for c in claims if c["source"] == source])]
    parts += [_figure(file) for folder in folders for file in sorted(folder.glob("*.caption"))]
    parts += ["## Verdicts\n", _tally(claims), _KEY]
    parts += ["## Runs\n", _RUNS, "".join(map(_run, folders))]
    (root / "results").mkdir(exist_ok=True)
    (root / "results" / "README.md").write_text("\n".join(parts), encoding="utf-8")


def _read_claims(folder: Path) -> list[Claim]:
    if not (folder / "claims.csv").exists():
        return []
    link = f"[{folder.name.split('_')[0]}]({folder.name}/{folder.name}.ipynb)"
    with open(folder / "claims.csv", encoding="utf-8", newline="") as lines:
        rows = list(csv.DictReader(lines))
    return [{key: _escape(text) for key, text in row.items()} | {"notebook": link} for row in rows]


def _tally(claims: list[Claim]) -> str:
    rows = []
    for source, title in SECTIONS.items():
        verdicts = [claim["verdict"] for claim in claims if claim["source"] == source]
        link = f"[{title}](#{title.lower().replace(' ', '-')})"
        rows.append([link, *(str(verdicts.count(verdict)) for verdict in VERDICTS)])
    return _table(["Claims", *map(str.capitalize, VERDICTS)], rows)


def _section(claims: list[Claim]) -> str:
    """List one source's headlines, and fold a table of its other claims away."""
    headlines = [claim for claim in claims if claim.get("headline") == "True"]
    rest = [claim for claim in claims if claim not in headlines]
    text = "".join(map(_headline, headlines))
    if rest:
        summary = f"<summary>Other claims ({len(rest)})</summary>"
        text += f"\n<details>\n{summary}\n\n{_verdicts(rest)}\n</details>\n"
    return text


def _headline(claim: Claim) -> str:
    verdict = "" if claim["verdict"] == "measured" else f": {claim['verdict']}"
    printed = f"*Printed:* {claim['printed']}. *Measured:* " if claim["printed"] else ""
    return "- **{claim}{}.** {}{measured} ({notebook})\n".format(verdict, printed, **claim)


def _figure(caption: Path) -> str:
    text = _escape(caption.read_text(encoding="utf-8"))
    return f"![{text}]({caption.parent.name}/{caption.stem}.png)\n\n*{text}*\n"


def _verdicts(claims: list[Claim]) -> str:
    columns = ["verdict", "claim", "printed", "measured", "notebook"]
    if not any(claim["printed"] for claim in claims):
        columns.remove("printed")
    rows = [[claim[column] for column in columns] for claim in claims]
    return _table([*map(str.capitalize, columns)], [[f"**{v}**", *rest] for v, *rest in rows])


def _run(folder: Path) -> str:
    if not (folder / "run.json").exists():
        return f"- `{folder.name}`: not run in full yet\n"
    return f"- [{folder.name}]({folder.name}/)\n"


def _table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _escape(text: str) -> str:
    """Keep text as text, on one line of a Markdown table."""
    return re.sub(r"[\\`*_\[\]<>|$~&]", r"\\\g<0>", " ".join(text.split()))
