"""The solvers. ``ascent`` runs the dual ones, ``block`` and ``smo``; ``primal`` is the baseline."""
