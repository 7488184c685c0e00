import pandas as pd
import pytest

import claims
import report as module
from report import Report


@pytest.fixture(autouse=True)
def shown(monkeypatch):
    texts = []
    monkeypatch.setattr(module, "display", lambda data, raw: texts.append(data["text/plain"]))
    with module.plt.rc_context():
        yield texts


def test_a_quick_run_hides_what_varies(shown, capsys):
    report = Report(None)
    report.table("t", pd.DataFrame({"error": [-1e-9], "seconds": [1.5]}), volatile=["seconds"])
    report.claim("slides", "SMO is faster", "8 times", "123 times", "holds", timed=True)
    assert shown[0].split() == ["error", "0"]
    assert "123" not in capsys.readouterr().out


def test_a_full_run_writes_everything(tmp_path):
    table = pd.DataFrame({"alpha": [0.5], "lam": [3e-5], "error": [0.123456], "gap": [3.14159e-11]})
    Report(tmp_path).table("t", table.set_index("alpha"), digits=3, volatile=["gap"])
    assert (tmp_path / "t.csv").read_text() == "alpha,lam,error,gap\n0.5,3e-05,0.123,3.14e-11\n"


def test_a_median_of_small_lams_is_not_shown_as_zero(shown):
    Report(None).table("t", pd.DataFrame({"median_lam": [3e-5]}))
    assert shown[0].split() == ["median_lam", "3e-05"]


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no column 'secs'"):
        Report(None).table("t", pd.DataFrame({"seconds": [1.0]}), volatile=["secs"])
    with pytest.raises(ValueError, match="not 'book'"):
        Report(None).claim("book", "", "", "", "")
    with pytest.raises(ValueError, match="not 'missed'"):
        Report(None).claim("ours", "", "", "", "missed")


def test_the_page_knows_every_source_and_verdict():
    assert (tuple(claims.SECTIONS), claims.VERDICTS) == (module.SOURCES, module.VERDICTS)


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "notebooks").mkdir()
    (tmp_path / "notebooks" / "01_toy.ipynb").touch()
    return Report(tmp_path / "results" / "01_toy")


def page(root):
    claims.write_readme(root)
    return (root / "results" / "README.md").read_text(encoding="utf-8")


def test_the_page_opens_with_the_sources_headlines_and_folds_the_rest(toy, tmp_path, monkeypatch):
    toy.claim("ours", "Speed", "", "3 s", "measured", headline=True)
    toy.claim("paper", "Theorem 1", "always", "never", "fails", headline=True)
    toy.claim("paper", "Theorem 2", "often", "seldom", "fails")
    monkeypatch.setattr(module.plt, "show", module.plt.close)
    for name, headline in [("shown", "A line."), ("other", "")]:
        module.plt.plot([0, 1])
        toy.figure(name, headline)
    _, paper, slides, ours, tally, _ = page(tmp_path).split("\n## ")
    shown, folded = paper.split("<details>")
    assert "**Theorem 1: fails.** *Printed:* always. *Measured:* never" in shown
    assert "| **fails** | Theorem 2 | often | seldom |" in folded
    assert "Theorem 2" not in shown + slides + ours and "Theorem 1" not in folded
    assert "**Speed.** 3 s" in ours and "<details>" not in slides + ours
    assert "![A line.](01_toy/shown.png)" in ours and "other.png" not in ours
    assert "| [The paper](#the-paper) | 0 | 0 | 2 | 0 | 0 |" in tally


def test_claims_stay_text_in_the_table(toy, tmp_path):
    toy.claim("paper", "D(y|x) <b>", "two\nlines", "*1* $2$", "holds")
    row = r"| **holds** | D(y\|x) \<b\> | two lines | \*1\* \$2\$ | [01](01_toy/01_toy.ipynb) |"
    assert row in page(tmp_path).splitlines()
