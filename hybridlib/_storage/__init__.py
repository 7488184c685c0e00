"""Saved models: the file, its fields, and the pickles of earlier releases."""
