"""A fit in two steps, for `fit` and for the modules that fit many times or in their own way."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from .._core.footprint import require_room_to_prepare
from .._core.losses.hybrid import hybrid_loss
from .._core.losses.log.incomplete import IncompleteLoss
from .._core.models.kernel import KernelModel
from .._core.models.kernel_functions import Kernel, make_kernel
from .._core.models.linear import LinearModel
from .._core.models.protocol import Model, Weights, scores_of, shared_of
from .._core.models.seen import SeenModel
from .._core.penalty import Penalty
from .._core.relaxation import Relaxation
from .._core.solve import SOLVERS, Fit, check_support, solve
from .._core.structures.decoding import best, unpadded
from .._core.training import TrainingSet
from .._input.arrays import Matrix, canonical, weighted_variance
from .._input.costs import cost_table
from .._input.parameters import check_parameters, check_values, is_in
from .._storage.parts import PRIVATE, parts_of
from .settings import Settings
from .threads import count_threads

_SOLVER = (lambda v: is_in(v, *SOLVERS), f"one of {tuple(SOLVERS)}")


class Trainable(Settings, BaseEstimator, ABC):
    """What a fit asks of an estimator."""

    pairs: str = "all"  # For the graph tagger, which lacks this parameter.
    _state: dict[str, Any] | None = None  # For a warm start.

    def _check_parameters(self) -> None:
        """Raise ValueError for the first invalid parameter, or for two that conflict."""
        check_parameters(**self.get_params(deep=False))
        check_values(_SOLVER, solver=self.solver)
        penalty = Penalty(self.lam, self.l1)
        check_support(self.solver, _model_kind(self), hybrid_loss(self.alpha), penalty)

    @abstractmethod
    def _read_training(self, X: Any, y: Any, sample_weight: Any) -> "PreparedFit":
        """Check and pack training input, leaving the estimator as it is."""


@dataclass
class PreparedFit:
    """Training input, checked and packed for the core. Lists follow `data.inputs`."""

    data: TrainingSet  # Without the examples that are empty or weigh nothing.
    positions: list[np.ndarray]  # Of each row among the caller's samples, tokens or cliques.
    attributes: dict[str, Any]  # Fitted attributes that the input alone decides, such as classes_.
    graphs: tuple[np.ndarray, np.ndarray] | None = None  # Each example's first clique; the cliques.
    kernels: list[Kernel] = field(default_factory=list)  # With gamma resolved.
    cost: str | np.ndarray = "hamming"
    relaxation: Relaxation | None = None  # whose pieces `data` holds
    _model: Model | None = None
    _filled_in: "tuple[float, PreparedFit] | None" = None  # with the lam that chose its labels

    def with_features_of(self, fitted: Trainable, X: Matrix) -> "PreparedFit":
        """Take over a fitted tagger's vocabulary, if it has one. X is the input as it reads it."""
        if not self.attributes.get("_encoder"):
            return self
        attributes = {name: getattr(fitted, name) for name in self.attributes}
        return replace(self, data=self.data._replace(X=X[self.positions[0]]), attributes=attributes)

    def fit(self, estimator: Trainable) -> None:
        """Fit the estimator that this was prepared for, whose alpha and lam may have changed."""
        prepared = self
        if self.data.allowed is not None and not self._can_sum(estimator):
            prepared = self._completed(estimator)
        solution = prepared._solve(estimator)
        fitted = prepared._with_weights(solution.weights) | {
            "objective_": solution.objective,
            "duality_gap_": solution.duality_gap,
            "history_": solution.history,
            "n_iter_": len(solution.history),
            "temperature_": 1.0,
            "_state": solution.state,
        }
        # One assignment replaces any earlier fit, so Ctrl-C cannot split it.
        settings = {k: v for k, v in vars(estimator).items() if k[-1] != "_" and k not in PRIVATE}
        estimator.__dict__ = settings | fitted

    def _solve(self, estimator: Trainable) -> Fit:
        self._model = self._model or self._score_model(estimator)
        is_complete = self.data.allowed is None
        if is_complete:
            self.data = self._model.data  # A linear model's has no X, which frees its memory.
        return solve(
            self._model,
            hybrid_loss(float(estimator.alpha)) if is_complete else IncompleteLoss(),
            Penalty(float(estimator.lam), float(estimator.l1)),
            cost=self.cost,
            solver=estimator.solver,
            tol=float(estimator.tol),
            max_iter=int(estimator.max_iter),
            seed=int(check_random_state(estimator.random_state).randint(2**31 - 1)),
            verbose=bool(estimator.verbose),
            start=estimator._state if estimator.warm_start else None,
            relaxation=None if is_complete else self.relaxation,
        )

    def _can_sum(self, estimator: Trainable) -> bool:
        """Tell whether these settings can sum over incomplete labels."""
        needs_lbfgs = self.relaxation is not None  # which takes no L1
        return (
            estimator.alpha == 1
            and estimator.solver != "smo"
            and not (needs_lbfgs and estimator.l1)
        )

    def _completed(self, estimator: Trainable) -> "PreparedFit":
        """Fill in the best allowed labels of the nearest model that can sum over them."""
        if not (self._filled_in and self._filled_in[0] == estimator.lam):
            nearest = copy.copy(estimator)
            nearest.alpha, nearest.solver, nearest.warm_start = 1.0, "auto", False
            if self.relaxation:
                nearest.l1 = 0.0
            weights, model = self._solve(nearest).weights, self._model
            assert model is not None and self.data.allowed is not None
            self._model, table = None, model.to_table(weights)
            S, A, B = unpadded(
                model.data.structure, scores_of(model, table), shared_of(model, table)
            )
            S = np.where(self.data.allowed, S, -np.inf)
            self._filled_in = estimator.lam, self._with_best_labels(S, A, B)
        return self._filled_in[1]

    def _with_best_labels(
        self, S: np.ndarray, A: np.ndarray, B: np.ndarray | None
    ) -> "PreparedFit":
        y = best(self.data.structure, S, A, B)[0]
        return replace(self, data=self.data._replace(y=y, allowed=None), _filled_in=None)

    def _score_model(self, estimator: Trainable) -> Model:
        kind, fit_intercept = _model_kind(estimator), bool(estimator.fit_intercept)
        if issubclass(kind, KernelModel):
            cache_size, threads = float(estimator.cache_size), count_threads(estimator.n_jobs)
            return kind(self.data, self.kernels, fit_intercept, cache_size, threads=threads)
        require_room_to_prepare(self.data)
        # Rotating the features would change the L1 norm of the weights.
        return kind(self.data, fit_intercept, rotate=not estimator.l1)

    def _with_weights(self, weights: Weights) -> dict[str, Any]:
        """Return `attributes`, with those that hold these weights."""
        fitted = self.attributes | {"intercept_": weights.parts[0][1]}
        if "transitions_" in fitted:  # It comes as zeros, which stay if no example has a clique.
            table = weights.shared if self.data.clique_X is None else weights.parts[1][1]
            if table.size:
                fitted["transitions_"] = table.reshape(fitted["transitions_"].shape)
        for i, part in enumerate(parts_of(fitted)):
            coef = weights.parts[i][0]
            if not self.kernels:
                part.set_weights(coef)
                continue
            support = np.flatnonzero(coef.any(axis=1))
            part.update(
                _kernel=tuple(vars(self.kernels[i]).values()),
                dual_coef_=coef[support].T,
                support_=self.positions[i][support],
            )
            if self.kernels[i].has_vectors:
                part.update(support_vectors_=self.data.inputs[i][support])
        return fitted


def prepare(estimator: Trainable, X: Any, y: Any, sample_weight: Any = None) -> PreparedFit:
    """Check the parameters and the input of a fit, leaving the estimator as it is."""
    estimator._check_parameters()
    training = estimator._read_training(X, y, sample_weight)
    training.cost = cost_table(estimator.cost, training.attributes["classes_"])
    if estimator.kernel == "linear":
        return training
    inputs: dict[str, Any] = dict(zip(("X", "clique_X"), map(canonical, training.data.inputs)))
    data = training.data = training.data._replace(**inputs)
    for part in data.parts():
        gamma = _gamma(estimator, part.X, data.sample_weight[part.examples])
        degree, coef0 = int(estimator.degree), float(estimator.coef0)
        training.kernels.append(make_kernel(estimator.kernel, gamma, degree, coef0))
    return training


def read_labelled(fitted: Any, X: Any, y: Any) -> tuple[Matrix, np.ndarray, np.ndarray]:
    """Return a classifier's or a chain tagger's input: its rows, where examples start, and labels.

    A label is its position in `classes_`, or -1 if it has none.
    """
    features, starts = fitted._read(X)
    return canonical(features), starts, fitted._read_labels(y, starts)


def _model_kind(estimator: Trainable) -> type[LinearModel | SeenModel | KernelModel]:
    if estimator.kernel == "linear":
        return SeenModel if estimator.pairs == "seen" else LinearModel
    if estimator.pairs == "seen":
        raise ValueError(
            "pairs='seen' needs kernel='linear', since a kernel model has no weight for each "
            "feature."
        )
    return KernelModel


def _gamma(estimator: Trainable, X: Matrix, row_weights: np.ndarray) -> float:
    if not isinstance(estimator.gamma, str):
        return float(estimator.gamma)
    if estimator.kernel not in ("rbf", "poly") or X.shape[1] == 0:
        return 1.0
    if estimator.gamma == "auto":
        return 1 / X.shape[1]
    with np.errstate(all="ignore"):
        variance = weighted_variance(X, row_weights)
    gamma = 1 / (X.shape[1] * variance) if variance else 1.0
    if not 0 < gamma < np.inf:
        raise ValueError("The variance of X overflows in gamma='scale'. Rescale the features.")
    return gamma
