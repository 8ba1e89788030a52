"""From a Python function to a graph.

The function runs once on stand-ins (`standin`), whose operations follow `rules`. Its syntax tree is
rewritten (`rewriting`) so that both arms of a branch run and merge (`branches`). Python's loops run
unrolled, and `rolling` folds them up again. `state` and `verification` refuse what is in doubt.
"""

from .calling import call_in_loop, call_objective, call_vector
from .errors import Untraceable
from .tracer import Traced, trace, trace_call

__all__ = [
    "Traced",
    "Untraceable",
    "call_in_loop",
    "call_objective",
    "call_vector",
    "trace",
    "trace_call",
]
