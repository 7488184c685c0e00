"""The log loss, log Z - f(yᵢ). Its R is the entropy, and its dual is the slides'."""

from typing import NamedTuple, Self

from ...labelled import Targets, truth_of
from ...models.protocol import Model
from ...numerics.tables import add
from ...structures.protocol import Scores, count, log_partition, marginalise, score
from ...structures.shared import Shared, add_counts
from ...visit import Visit, Workspace
from ..protocol import Method, State, add_residual, differentiate, improve, measure
from .marginals import Marginals, free_energy, improve_p, own_of, true_marginals


class LogLoss(NamedTuple):
    """See ``Loss``."""

    weight: float = 1.0
    p: Marginals = None  # type: ignore[assignment]  # `start` sets this and the next.
    method: Method = None  # type: ignore[assignment]

    @property
    def smoothness(self) -> float:
        return self.weight

    def start(self, model: Model, targets: Targets, method: type[Method], saved: State) -> Self:
        structure = model.data.structure
        loss = self._replace(method=method.on_truth(structure, targets))
        loss = loss._replace(p=true_marginals(structure, targets))
        arrays, old = loss.saved()["p"], saved.get("p", ())
        # A fit by another method, or of another loss, may have kept less than this one needs.
        if len(old) >= len(arrays) and len(old[0]) == len(arrays[0]):
            for array, values in zip(arrays, old):
                array[:] = values
        return loss

    def saved(self) -> State:
        return {"p": (*self.p, *self.method.variables)}


@measure.register(LogLoss)
def measure_log_loss(
    loss: LogLoss, targets: Targets, i: int, S: Scores, A: Shared, work: Workspace
) -> tuple[float, float]:
    log_z = log_partition(work.inference, i, S, A)
    value = log_z - score(work.inference, i, S, A, truth_of(targets, i))
    return loss.weight * value, loss.weight * (log_z - free_energy(loss.p, targets, i, S, A))


@improve.register(LogLoss)
def improve_log_loss(loss: LogLoss, visit: Visit) -> float:
    weight = visit.targets.sample_weight[visit.example] * loss.weight
    return loss.weight * improve_p(loss.method, loss.p, weight, visit)


@add_residual.register(LogLoss)
def _add_residual(
    loss: LogLoss, targets: Targets, i: int, own: Scores, shared: Shared, work: Workspace
) -> None:
    weight = targets.sample_weight[i] * loss.weight
    count(work.inference, i, truth_of(targets, i), weight, own, shared)
    add(own, -weight, own_of(loss.p, targets, i))
    add_counts(targets.free, shared, -weight, loss.p.shared[i])


@differentiate.register(LogLoss)
def differentiate_log_loss(
    loss: LogLoss, targets: Targets, i: int, S: Scores, A: Shared, work: Workspace
) -> float:
    log_z = marginalise(work.inference, i, S, A, work.spare[: len(S)], work.shared_probe)
    return log_z - score(work.inference, i, S, A, truth_of(targets, i))
