"""From a program to running code: interpreted on arrays, or rendered as C or CUDA and compiled.

The rest of the package imports these names, and nothing from the modules inside.
"""

from .backend import Backend
from .layout import WARP, Layout
from .population import Kernel, Launch, Population, on_host
from .probe import Finding, compiler_status, gpu_status
from .rendering import render

__all__ = [
    "WARP",
    "Backend",
    "Finding",
    "Kernel",
    "Launch",
    "Layout",
    "Population",
    "compiler_status",
    "gpu_status",
    "on_host",
    "render",
]
