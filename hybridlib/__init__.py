"""Classifiers and taggers between the CRF and the SVM, trained in the dual."""

from hybridlib._estimators.classifier import HybridClassifier
from hybridlib._estimators.graph_tagger import HybridGraphTagger
from hybridlib._estimators.loading import load
from hybridlib._estimators.tagger import HybridTagger
from hybridlib._storage import legacy as _legacy

__all__ = ["HybridClassifier", "HybridGraphTagger", "HybridTagger", "load"]
__version__ = "0.2.0"

_legacy.register()
