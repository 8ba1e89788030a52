"""Fits of models to data: a sum of squares for the engine to minimise, and errors for its answer.

| Step | Files | Does |
|---|---|---|
| Read | `parameters.py`, `frames.py`, `data_sets.py` | Checks the names, bounds and data |
| Pose | `residuals.py`, `losses.py` | Builds the objective, as a plain NumPy function |
| Search | `padding.py`, `parts.py`, `search.py` | Runs data sets of like length together |
| Mend | `linear.py`, `poles.py` | Solves a linear fit that failed, or says why none can begin |
| Estimate | `errors.py`, `evaluation.py`, `covariance.py` | Finds Jacobians, and errors from them |
| Draw | `curves.py` | Evaluates the fitted model on a grid |

Start at `api.py`.
"""
