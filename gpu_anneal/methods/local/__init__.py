"""Local search: descent to the nearest minimum, at one evaluation for each step.

`descent.py` joins a direction from `bfgs.py` to a step length from `line_search.py`.
"""
