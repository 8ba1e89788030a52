"""The backends, which run a program: interpreted on arrays, or compiled as C or CUDA.

The rest of the package imports the names below, and nothing from the modules inside.
"""

from .backend import Backend
from .codegen.rendering import render
from .codegen.size import code_size, compiles_quickly
from .evaluator import Evaluator
from .layout import SCALAR_BYTES, WIDE_VECTOR_BYTES, Layout
from .probe import Finding, compiler_status, gpu_status, has_wide_vectors, read_card
from .runtime.compiler import compiler_command
from .runtime.native import usable_cores
from .runtime.population import Kernel, Launch, Population, on_host
from .speed import REFERENCE_CORES, Card, Speed, StepCost

__all__ = [
    "REFERENCE_CORES",
    "SCALAR_BYTES",
    "WIDE_VECTOR_BYTES",
    "Backend",
    "Card",
    "Evaluator",
    "Finding",
    "Kernel",
    "Launch",
    "Layout",
    "Population",
    "Speed",
    "StepCost",
    "code_size",
    "compiler_command",
    "compiler_status",
    "compiles_quickly",
    "gpu_status",
    "has_wide_vectors",
    "on_host",
    "read_card",
    "render",
    "usable_cores",
]
