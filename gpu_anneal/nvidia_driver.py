"""The version of CUDA that suits this machine's NVIDIA driver and cards.

Uses only the standard library, since the scripts ask before anything is installed.
"""

from __future__ import annotations

import re
import subprocess

OLDEST_DRIVER_FOR_CUDA_12 = 525
OLDEST_DRIVER_FOR_CUDA_13 = 580
# CUDA 13 cannot compile for cards before Turing, such as the V100, though its driver runs them.
OLDEST_CAPABILITY_FOR_CUDA_13 = (7, 5)


def driver_version() -> int | None:
    """Return the major version of the driver, or None if no driver lists a card."""
    versions = _query_versions("driver_version")
    return versions[0][0] if versions else None


def cuda_extra() -> str | None:
    """Return the package's extra whose CuPy runs on every card here, or None if none does."""
    driver = driver_version()
    if driver is None or driver < OLDEST_DRIVER_FOR_CUDA_12:
        return None
    has_old_card = any(
        capability < OLDEST_CAPABILITY_FOR_CUDA_13 for capability in _query_versions("compute_cap")
    )
    return "cuda12" if has_old_card or driver < OLDEST_DRIVER_FOR_CUDA_13 else "cuda13"


def _query_versions(field: str) -> list[tuple[int, int]]:
    """Return the major and minor number that `nvidia-smi` gives in this field for each card."""
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60)
    except (OSError, subprocess.SubprocessError):
        return []
    numbers = re.findall(r"^(\d+)\.(\d+)", answer.stdout, re.MULTILINE)
    return [(int(major), int(minor)) for major, minor in numbers]
