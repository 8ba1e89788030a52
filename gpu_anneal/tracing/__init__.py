"""The tracer, which turns a Python function into a graph.

The function runs on *stand-ins*: objects that behave like NumPy's numbers and arrays, but record
each operation as a node instead of computing it. Start at `tracer.py`.

| Part | Job |
|---|---|
| `values` | The stand-ins: their types, their memory, and conversion to them |
| `rules` | What each function of Python, NumPy, SciPy and pandas does to stand-ins |
| `rewriting` | Intercepts what cannot be overloaded, such as `if` and calls |
| `control_flow` | Runs both arms of a branch and merges them, or traces each path apart |
| `side_effects` | Detects state that outlives a call, which a graph cannot keep |
| `rolling` | Turns unrolled Python loops back into array operations and loop nodes |
| `survey` | Measures how long the loops of a graph run, and raises limits that are too low |
| `verification` | Compares the finished graph with the function |

Three words recur. To *refuse* is to raise `Untraceable`. A *guard* is the condition under which the
running code takes effect. To *fork* a branch is to run the function once for each outcome.
"""

from gpu_anneal.calling import call_objective, call_vector

from .errors import Untraceable, uncompiled_solver
from .survey import Gauge, Survey
from .tracer import Traced, trace, trace_call

__all__ = [
    "Gauge",
    "Survey",
    "Traced",
    "Untraceable",
    "call_objective",
    "call_vector",
    "trace",
    "trace_call",
    "uncompiled_solver",
]
