"""Checks on users' data and parameters, which pack them for the core."""
