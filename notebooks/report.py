"""What the notebooks share: one plot style, and a record of tables, figures and claims."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

__all__ = ["PALETTE", "SOURCES", "VERDICTS", "Report"]

Data = TypeVar("Data")

# Okabe and Ito's colours, which stay distinct under the common forms of colour blindness.
PALETTE = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442"]
SOURCES = ("paper", "slides", "ours")
VERDICTS = ("holds", "holds in part", "fails", "undecided", "measured")

_STYLE = {
    "axes.prop_cycle": plt.cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "figure.constrained_layout.use": True,
    "figure.dpi": 100,
    "figure.figsize": (6.4, 3.8),
    "image.cmap": "cividis",
    "legend.frameon": False,
}


class Report:
    """Show a notebook's findings and, in a full run, write them to a folder.

    Parameters
    ----------
    output_dir : path or None
        Where to write. None means a quick run, which writes nothing and hides whatever varies
        between machines, so that nbval can compare everything that is shown.

    Attributes
    ----------
    real : bool
        Whether `dataset` has returned real data, and never a stand-in.
    """

    def __init__(self, output_dir: str | Path | None = None) -> None:
        self.real = False
        self._folder = None if output_dir is None else Path(output_dir)
        self._claims: list[dict[str, str | bool]] = []
        self._fetched: dict[str, dict[str, str] | str] = {}
        if self._folder:
            self._folder.mkdir(parents=True, exist_ok=True)
        plt.style.use(_STYLE)

    def table(
        self, name: str, dataframe: pd.DataFrame, digits: int = 4, volatile: Iterable[str] = ()
    ) -> None:
        """Show a table, rounded to `digits` decimals, and write it to NAME.csv.

        The `volatile` columns (timings, pass counts, raw gaps) keep `digits` significant figures
        instead, at least three, and are hidden in a quick run.
        """
        volatile = [volatile] if isinstance(volatile, str) else list(volatile)
        if unknown := [column for column in volatile if column not in dataframe]:
            raise ValueError(f"Table {name!r} has no column {unknown[0]!r} to mark as volatile.")
        table = dataframe.copy()
        for column in table.select_dtypes("floating"):
            if column in volatile:
                table[column] = [float(f"{x:.{max(digits, 3)}g}") for x in table[column]]
            elif not str(column).endswith("lam"):  # A small λ would be shown as 0.
                # Adding zero turns -0.0, whose sign is rounding noise, into 0.0.
                table[column] = table[column].round(digits) + 0.0
        labelled = any(table.index.names) or not pd.api.types.is_integer_dtype(table.index)
        if self._folder:
            table.to_csv(self._folder / f"{name}.csv", index=labelled, lineterminator="\n")
        else:
            table = table.drop(columns=volatile)
        layout: dict[str, Any] = {"index": labelled, "float_format": "{:.12g}".format, "na_rep": ""}
        text, html = table.to_string(**layout), table.to_html(border=0, **layout)
        display({"text/plain": text, "text/html": html}, raw=True)

    def figure(self, name: str, headline: str = "") -> None:
        """Show the current figure and write it to NAME.png.

        A `headline` is a caption, with which the figure is also shown in results/README.md.
        """
        if not plt.get_fignums():
            raise ValueError(f"There is no open figure to save as {name!r}.")
        if self._folder:
            plt.savefig(self._folder / f"{name}.png", dpi=130, bbox_inches="tight")
            if headline:
                (self._folder / f"{name}.caption").write_text(headline, encoding="utf-8")
        plt.show()

    def claim(
        self,
        source: str,
        claim: str,
        printed: str,
        measured: str,
        verdict: str,
        timed: bool = False,
        headline: bool = False,
    ) -> None:
        """Show a claim and record it as one row of a table in results/README.md.

        `source` is one of `SOURCES`, and `printed` is what that source says. `verdict` is one of
        `VERDICTS`, so any qualification belongs in `measured`. If `timed`, the measurement holds
        timings, and a quick run shows neither it nor the verdict drawn from it. A `headline` is
        shown on that page, where the other claims are folded away.
        """
        if source not in SOURCES:
            raise ValueError(f"source must be one of {SOURCES}, not {source!r}.")
        if verdict not in VERDICTS:
            raise ValueError(f"verdict must be one of {VERDICTS}, not {verdict!r}.")
        findings = {"printed": printed, "measured": measured, "verdict": verdict}
        self._claims.append({"source": source, "claim": claim, **findings, "headline": headline})
        if self._folder:
            claims = pd.DataFrame(self._claims)
            claims.to_csv(self._folder / "claims.csv", index=False, lineterminator="\n")
        elif timed:
            findings = {"printed": printed, "measured": "timed in the full run only"}
        if findings.get("verdict") == "measured":
            del findings["verdict"]
        lines = [f"  {key + ':':<9} {text}" for key, text in findings.items() if text]
        print(f"{claim} ({source})", *lines, sep="\n")

    def dataset(self, fetch: Callable[[], Data], stand_in: Callable[[], Data], real: bool) -> Data:
        """Return `fetch()` if `real` and the data can be had, and otherwise `stand_in()`.

        `fetch` is one of the loaders in `hybridlib.datasets`. A run that wanted real data and got
        a stand-in says so, and is kept out of results/.
        """
        from hybridlib.datasets import DataUnavailableError

        if not real:
            self.real = False
            return stand_in()
        try:
            data = fetch()
            self._fetched[fetch.__name__] = getattr(data, "checksums", {})
        except DataUnavailableError:
            # The error's own text names folders of this machine, so it stays out of the notebook.
            print(f"STAND-IN RUN: {fetch.__name__}() could not get its data (see docs/data.md).")
            print("The figures below come from an embedded stand-in, not from the real data set.")
            data = stand_in()
            self._fetched[fetch.__name__] = "stand-in"
        self.real = "stand-in" not in self._fetched.values()
        if self._folder:
            (self._folder / "datasets.json").write_text(json.dumps(self._fetched))
        return data
