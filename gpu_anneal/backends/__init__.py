"""The backends, which run a program: interpreted on arrays, or compiled as C or CUDA.

The rest of the package imports the names below, and nothing from the modules inside.
"""

from .backend import Backend
from .codegen.rendering import render
from .codegen.size import compiles_quickly
from .layout import WARP, Layout
from .probe import Finding, compiler_status, gpu_status
from .runtime.compiler import compiler_command
from .runtime.native import usable_cores
from .runtime.population import Kernel, Launch, Population, on_host

__all__ = [
    "WARP",
    "Backend",
    "Finding",
    "Kernel",
    "Launch",
    "Layout",
    "Population",
    "compiler_command",
    "compiler_status",
    "compiles_quickly",
    "gpu_status",
    "on_host",
    "render",
    "usable_cores",
]
