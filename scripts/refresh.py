"""Re-execute the committed notebooks in place, with the quick parameters that they hold."""

import argparse
import sys
from pathlib import Path

from execution import ExecutionError, execute
from parameters import UsageError, choose


def refresh(root: Path, only: str = "") -> int:
    """Replace each chosen notebook that runs to its end, and return an exit status."""
    failures = 0
    for notebook in choose(root, only):
        print(f"Running {notebook.stem}", flush=True)
        executed = root / "scratch" / "refresh" / notebook.name
        try:
            execute(notebook, executed, {})
        except ExecutionError as error:
            failures += 1
            print(f"FAILED, see {executed.relative_to(root)} ({error})", flush=True)
        else:
            executed.replace(notebook)
    return 1 if failures else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="notebooks, by name or number")
    try:
        sys.exit(refresh(Path(__file__).resolve().parents[1], parser.parse_args().only))
    except UsageError as error:
        sys.exit(f"{error}\nNothing was run.")
