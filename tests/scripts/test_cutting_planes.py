from itertools import islice, product

import numpy as np
import pytest
from scipy.special import logsumexp, softmax

from cutting_planes import Objective, cutting_planes, forward_backward, viterbi
from hybridlib import HybridTagger, reference

rng = np.random.default_rng(0)
K, LAM = 3, 0.5
y = np.split(rng.permutation(np.arange(14) % K), np.cumsum([1, 2, 3, 4]))
X = [np.eye(K)[labels] + rng.normal(size=(len(labels), K)) for labels in y]


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("length", [1, 4])
def test_inference_agrees_with_enumeration(length, scale):
    S, A = np.split(scale * np.random.default_rng(1).normal(size=(length + K, K)), [length])
    tokens = np.eye(K)[list(product(range(K), repeat=length))]
    moves = np.einsum("yta,ytb->yab", tokens[:, :-1], tokens[:, 1:])
    f = np.tensordot(tokens, S) + np.tensordot(moves, A)
    for infer, top, p in [
        (forward_backward, logsumexp(f), softmax(f)),
        (viterbi, f.max(), np.eye(len(f))[f.argmax()]),
    ]:
        expected = top, np.tensordot(p, tokens, 1), np.tensordot(p, moves, 1)
        for found, value in zip(infer(S, A), expected, strict=True):
            np.testing.assert_allclose(found, value, atol=1e-9)


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("stride", [1, 0.25])
@pytest.mark.parametrize("alpha", [0, 0.5, 1])
def test_the_bounds_enclose_cvxpy_s_optimum_and_meet(alpha, stride, shared):
    exact = reference.solve(HybridTagger(alpha, LAM, fit_intercept=False), X, y)
    objective = Objective(X, y, alpha, LAM)
    for state in islice(cutting_planes(objective, shared, stride), 500):
        assert state.dual <= exact.objective + 1e-9 and state.primal >= exact.dual_objective - 1e-9
        if state.primal - state.dual < 1e-6:
            break
    assert state.primal - state.dual < 1e-6
    W, A = objective.unpack(state.weights)
    np.testing.assert_allclose(np.vstack(X) @ W, exact.scores, atol=0.01)
    np.testing.assert_allclose(A, exact.transitions, atol=0.01)


@pytest.mark.parametrize(("alpha", "losses"), [(0, 1), (0.5, 2), (1, 1)])
def test_every_call_to_inference_is_counted(alpha, losses, monkeypatch):
    made = []
    for infer in (forward_backward, viterbi):
        monkeypatch.setattr(
            f"cutting_planes.{infer.__name__}", lambda *args, f=infer: made.append(f) or f(*args)
        )
    *_, third = islice(cutting_planes(Objective(X, y, alpha, LAM)), 3)
    assert third.calls == len(made) == 3 * losses * len(X)
