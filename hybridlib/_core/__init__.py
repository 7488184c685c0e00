"""Inference and solvers, on checked and packed input. Nothing here is public."""

from hybridlib._core.driver import SOLVERS, Solution, score_model, solve
from hybridlib._core.models.kernel_functions import Kernel, kernel_scores
from hybridlib._core.problem import COSTS, Objective, TrainingSet
from hybridlib._core.solvers.blend import Trail
from hybridlib._core.structures.chain.decoding import marginals, margins, nbest, viterbi

__all__ = [
    "COSTS",
    "SOLVERS",
    "Kernel",
    "Objective",
    "Solution",
    "Trail",
    "TrainingSet",
    "kernel_scores",
    "marginals",
    "margins",
    "nbest",
    "score_model",
    "solve",
    "viterbi",
]
