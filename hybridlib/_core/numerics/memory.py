"""Refuse work that cannot fit in memory before it is allocated."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def memory_limit() -> float:
    """Return the bytes of physical memory, or the container's limit if that is lower."""
    limits = [2.0**40]  # For systems that do not say.
    with suppress(AttributeError, ValueError, OSError):
        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise MemoryError, with the size and the remedy, if ``what`` cannot fit."""
    if n_bytes > memory_limit():
        raise MemoryError(
            f"{what} would take {min(n_bytes, 1e300) / 1e9:.4g} GB, and this machine has "
            f"{memory_limit() / 1e9:.3g} GB. {remedy}"
        )
