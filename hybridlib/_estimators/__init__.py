"""The estimators, and what they keep and decode once fitted."""
