"""Classifiers and taggers between the CRF and the SVM, trained in the dual."""

import importlib as _importlib
import pkgutil as _pkgutil
from typing import TYPE_CHECKING

from hybridlib._storage import legacy as _legacy

__all__ = ["HybridClassifier", "HybridGraphTagger", "HybridTagger", "load"]
__version__ = "0.4.0"

# Each name is imported when it is first used, so that `conll`, `tags` and `text` load without
# Numba, SciPy or scikit-learn. Pickles record these names, so one may move but must never go.
_HOMES = {
    "HybridClassifier": "_estimators.classifier",
    "HybridGraphTagger": "_estimators.graph_tagger",
    "HybridTagger": "_estimators.tagger",
    "load": "_estimators.loading",
    # Not public: the parts of a pickled prediction or certificate.
    "PerSequence": "_input.sequences",
    "GibbsClassifier": "bounds._gibbs",
    "GibbsTagger": "bounds._gibbs",
    "KernelCovariance": "bounds._covariance",
    "LinearCovariance": "bounds._covariance",
}

if TYPE_CHECKING:
    from hybridlib._estimators.classifier import HybridClassifier
    from hybridlib._estimators.graph_tagger import HybridGraphTagger
    from hybridlib._estimators.loading import load
    from hybridlib._estimators.tagger import HybridTagger
else:  # A type checker that saw __getattr__ would accept any misspelt name.

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(_importlib.import_module(f"hybridlib.{_HOMES[name]}"), name)
        if name in (module.name for module in _pkgutil.iter_modules(__path__)):
            return _importlib.import_module(f"hybridlib.{name}")
        raise AttributeError(f"module 'hybridlib' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


_legacy.register()
