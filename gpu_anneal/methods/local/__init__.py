"""Local search: descent to the nearest minimum, at one evaluation for each step.

`descent.py` has the base class. `quasi_newton.py` joins a direction from `bfgs.py` to a step length
from `line_search.py`, and `levenberg_marquardt.py` takes its place for a sum of squares.
"""
