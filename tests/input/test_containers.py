"""Other libraries' containers give the model that plain lists give."""

import numpy as np
import pytest
from numpy.dtypes import StringDType
from numpy.testing import assert_array_equal

from hybridlib import HybridClassifier, HybridTagger, load

X, y = [[["a", "é"], ["c", "d"]], [["c", "é"], ["a", "d"]]], [["N", "V"], ["V", "N"]]


class PolarsFrame:
    """The members of polars.DataFrame that matter. Unlike in pandas, to_dict takes no layout."""

    def __init__(self, rows):
        self.columns, self._rows = list(rows[0]), rows

    def to_dict(self, *, as_series=True):
        return {name: [row[name] for row in self._rows] for name in self.columns}

    def to_dicts(self):
        return self._rows


def test_a_polars_frame_is_a_sequence_of_its_rows():
    rows = [[{"w": word, "x": 0.5} for word, _ in sequence] for sequence in X]
    tagger = HybridTagger().fit(list(map(PolarsFrame, rows)), y)
    assert tagger.state_features_ == HybridTagger().fit(rows, y).state_features_
    assert tagger.predict_single(PolarsFrame(rows[1])) == y[1]


def test_a_tagger_takes_variable_width_strings(tmp_path):
    features, labels = np.array(X, StringDType()), np.array(y, StringDType())
    HybridTagger().fit(features, labels).save(tmp_path / "model.npz")
    tagger = load(tmp_path / "model.npz")
    assert tagger.state_features_ == HybridTagger().fit(X, y).state_features_
    assert tagger.predict(features) == y


def test_a_classifier_takes_variable_width_strings(tmp_path):
    points, labels = [[-2], [-1], [1], [2]], np.array(["no", "no", "sí", "sí"], StringDType())
    HybridClassifier().fit(points, labels).save(tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert_array_equal(model.predict(points), labels.tolist())
    assert model.score(points, labels[[0, 1, 2, 0]], [1, 1, 1, 2]) == 0.6
    with pytest.raises(ValueError, match="nan at sample 1"):
        model.fit(points, np.array(["no", np.nan, "sí", "sí"], StringDType(na_object=np.nan)))
