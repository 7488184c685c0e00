"""Refuse work that cannot fit in memory before it is allocated."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def memory_limit() -> float:
    """Return the least of physical memory, ``ulimit -v`` and the limits of enclosing cgroups."""
    limits = [2.0**40]  # For systems that do not say.
    with suppress(AttributeError, ImportError, ValueError, OSError):
        import resource

        limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
        limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            for group in (own := Path(path.lstrip("/")), *own.parents):
                for name in ("memory.max", "memory.limit_in_bytes"):
                    with suppress(ValueError, OSError):
                        limits.append(int((_CGROUPS / controller / group / name).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Raise MemoryError, with the size and the remedy, if ``what`` cannot fit."""
    if n_bytes > memory_limit():
        raise MemoryError(
            f"{what} would take {min(n_bytes, 1e300) / 1e9:.4g} GB, and this process may use "
            f"{memory_limit() / 1e9:.3g} GB. {remedy}"
        )
