"""Pickles made by earlier releases open, and today's depend on nothing private."""

import pickle
import pickletools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from test_saving import FIXTURES, KINDS, fit


@pytest.mark.parametrize("kind", ["dicts", "callable", "warm", "warm-rbf", "precomputed"])
def test_a_released_pickle_predicts_and_fits_again(kind):
    saved = pickle.loads((FIXTURES / f"v1-{kind}.pickle").read_bytes())
    model, X = saved["model"], saved["X"]
    assert model.get_params().items() >= saved["parameters"].items()
    for opened in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(np.vstack(opened.predict_proba(X)), saved["probabilities"], rtol=1e-10)
        assert opened.fit(X, saved["y"]).objective_ == pytest.approx(saved["objective"], rel=1e-3)


def test_a_released_certificate_still_samples():
    for certificate, X, y, loss in pickle.loads((FIXTURES / "v1-certificates.pickle").read_bytes()):
        assert certificate.gibbs_loss(X, y) == pytest.approx(loss)


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickle_names_no_private_module(kind):
    content = pickle.dumps(fit(kind).set_params(warm_start=True))
    texts = {text for _, text, _ in pickletools.genops(content) if isinstance(text, str)}
    assert {text for text in texts if "hybridlib" in text} == {"hybridlib"}


def test_a_released_pickle_gains_the_new_parameters_at_their_defaults():
    for kind in ("dicts", "precomputed"):
        model = pickle.loads((FIXTURES / f"v1-{kind}.pickle").read_bytes())["model"]
        expected = {"l1": 0.0, "pairs": "all", "cost": "hamming", "n_jobs": None}
        assert clone(model).get_params().items() >= expected.items()


@pytest.mark.parametrize(
    "old", ["_sequences PerSequence", "_chunking chunk_features", "_loading load"]
)
def test_released_pickles_of_predictions_and_functions_open(old):
    module, name = old.split()
    assert pickle.loads(f"chybridlib.{module}\n{name}\n.".encode()).__name__ == name
