"""The manual's examples run, and its links lead somewhere."""

import doctest
import importlib
import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from hybridlib.datasets import DataUnavailableError

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for path in [*ROOT.glob("README.md"), *sorted(ROOT.glob("docs/*.md"))]
}
EXAMPLE = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(PAGES[page])])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    namespace = {"__name__": "__main__"}
    try:
        for example in EXAMPLE.finditer(PAGES[page]):
            # The blank lines make a traceback point at the right line of the page.
            padding = "\n" * PAGES[page].count("\n", 0, example.start(1))
            exec(compile(padding + textwrap.dedent(example[1]), ROOT / page, "exec"), namespace)
    except DataUnavailableError as error:
        pytest.skip(f"the rest of {page} needs real data. {str(error).splitlines()[0]}")
    finally:
        plt.close("all")


@pytest.mark.parametrize(
    "name",
    [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for path in sorted(ROOT.glob("hybridlib/**/*.py"))
        if b">>>" in path.read_bytes()
    ],
)
def test_docstring_examples_run(name):
    module, runner = importlib.import_module(name), doctest.DocTestRunner()
    source = Path(module.__file__).read_text(encoding="utf-8")
    for docstring in re.findall(r'"""(.*?)"""', source, re.DOTALL):
        runner.run(doctest.DocTestParser().get_doctest(docstring, vars(module), name, None, 0))
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", PAGES[page], flags=re.DOTALL)
    links = re.findall(r"\]\(([\w./-]*[./][\w./-]*)[#)]", prose)
    # `make reproduce` may be asked to rebuild results/ from nothing.
    if not (ROOT / "results").exists():
        links = [link for link in links if "results" not in Path(link).parts]
    assert [link for link in links if not ((ROOT / page).parent / link).exists()] == []
