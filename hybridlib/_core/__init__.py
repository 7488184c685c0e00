"""Inference and solvers, on checked and packed input. Nothing here is public."""

from .blend import Trail
from .decoding import marginals, margins, nbest, viterbi
from .driver import SOLVERS, Solution, score_model, solve
from .kernels import Kernel, kernel_scores
from .problem import COSTS, Objective, TrainingSet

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
