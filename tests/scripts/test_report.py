import pandas as pd
import pytest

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
    table = pd.DataFrame({"alpha": [0.5], "error": [0.123456], "gap": [3.14159e-11]})
    Report(tmp_path).table("t", table.set_index("alpha"), digits=3, volatile=["gap"])
    assert (tmp_path / "t.csv").read_text() == "alpha,error,gap\n0.5,0.123,3.14e-11\n"


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="no column 'secs'"):
        Report(None).table("t", pd.DataFrame({"seconds": [1.0]}), volatile=["secs"])
    with pytest.raises(ValueError, match="not 'book'"):
        Report(None).claim("book", "", "", "", "")
