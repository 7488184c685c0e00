"""Compiling, vectors, tables, threads and memory. Nothing here knows the problem."""
