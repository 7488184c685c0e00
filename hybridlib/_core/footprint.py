"""How much memory a fit takes at its peak, so that one that cannot fit is refused at once."""

import numpy as np

from .models.kernel import KernelModel
from .models.seen import SeenModel
from .numerics.memory import memory_limit, require_memory
from .numerics.simd import padded
from .solvers.protocol import Objective
from .solvers.proximal import Damping
from .structures.graph import Graphs
from .training import TrainingSet

_BYTES_PER_FEATURE = 100.0  # while a linear model is prepared
_BYTES_PER_VALUE = 36.0  # of X, in all the forms that it keeps
_CACHE_OVERHEAD = 1.25  # for the slabs of a Gram matrix that are being computed
# Tables of weights. Ascent has its own, and balancing's index or the fitted model. Proximal steps
# keep more, and an audit makes three for a time. L-BFGS remembers twenty, and SciPy copies them.
_ASCENT, _PROXIMAL, _LBFGS = 3, 10, 44
_STRETCH = 6  # Two stretched copies are live at once, and the hinge alone has many cycles.
_SEEN_INDEX = 5  # The arrays that say where the weights are.
# Scratch space, in tables as tall as the largest example and in tables like A.
_OWN_SCRATCH, _SHARED_SCRATCH = 20, 8
_VALUES_PER_MASS = 4  # of the hinge's q


def require_room_to_prepare(data: TrainingSet) -> None:
    """Refuse more features than a linear model can hold, before any work on them."""
    d = sum(X.shape[1] for X in data.inputs)
    n_values = sum(X.size * rows.shape[1] for X, rows, *_ in data.parts()[1:])  # the cliques'
    n_bytes = _BYTES_PER_FEATURE * d + _BYTES_PER_VALUE * n_values
    require_memory(n_bytes, f"The weights of {d} features", "Use fewer features.")


def require_room_to_solve(objective: Objective, solver: str, is_warm: bool) -> None:
    """Refuse a solve whose model, tables, scratch space and dual variables would not fit."""
    data, n_examples = objective.model.data, len(objective.targets.lengths)
    require_memory(
        _peak(objective, solver, 2 if is_warm else 1, n_examples),
        f"Fitting {len(data.y)} tokens with {data.X.shape[1]} features and "
        f"{data.structure.n_labels} labels",
        'For a linear tagger or classifier, set pairs="seen". Or use fewer labels, examples or '
        "features (see min_freq), a smaller cache_size with a kernel, or a larger lam with "
        'solver="auto".',
    )


def has_room_for_examples(objective: Objective, n_examples: int) -> bool:
    """Tell whether a warm block solve would fit, if the tokens were cut into this many examples."""
    return _peak(objective, "block", 2, n_examples) <= memory_limit()


def _peak(objective: Objective, solver: str, copies: int, n_examples: int) -> float:
    """Return the bytes of a solve that holds this many copies of the dual variables."""
    model, targets, loss, penalty, _ = objective
    data, structure, width = model.data, model.data.structure, padded(targets.n_labels)
    if solver in ("cg", "lbfgs"):
        tables, n_duals = _LBFGS, 0.0
    else:
        tables = _PROXIMAL if Damping(model, loss.smoothness, penalty.lam).needed else _ASCENT
        tables += (0 if penalty.is_smooth else 1) + (0 if loss.smoothness else _STRETCH)
        n_duals = copies * _dual_values(objective, solver, n_examples)
    if isinstance(model, KernelModel):
        n_bytes = _CACHE_OVERHEAD * sum(cache.rows.nbytes for cache in model.caches)
    else:
        n_bytes = _BYTES_PER_VALUE * len(model.coupling.read.columns)
        tables += _SEEN_INDEX if isinstance(model, SeenModel) else 1  # or the fitted weights
    scratch = _OWN_SCRATCH * data.heights.max() + _SHARED_SCRATCH * structure.shared_rows
    n_values = width * float(scratch + len(targets.y)) + tables * len(model.metric) * model.columns
    return n_bytes + 8 * (n_values + n_duals)


def _dual_values(objective: Objective, solver: str, n_examples: int) -> float:
    """Return how many numbers the dual variables take at the start."""
    structure, smoothness = objective.model.data.structure, objective.loss.smoothness
    K, n_rows = structure.n_labels, structure.starts[-1]
    counts = np.prod(structure.free.counts_shape(structure.shared_rows, K), dtype=float)
    p = padded(K) * n_rows + n_examples * counts
    if solver == "smo":  # It keeps a table for each bag.
        is_graph = isinstance(structure, Graphs)
        p += padded(K) * (structure.effort.sum() if is_graph else n_rows * structure.shared_rows)
    if not objective.is_convex:
        return 2 * p
    return (p if smoothness else 0) + (_VALUES_PER_MASS * n_rows if smoothness < 1 else 0)
