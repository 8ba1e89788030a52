"""SciPy's global optimisers and `curve_fit`, with SciPy's signatures and return values.

Change `from scipy.optimize import ...` to `from gpu_anneal.scipy import ...`, and nothing else.
"""

from ._curve_fit import curve_fit
from ._differential_evolution import differential_evolution
from ._dual_annealing import dual_annealing

__all__ = ["curve_fit", "differential_evolution", "dual_annealing"]
