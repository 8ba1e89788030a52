"""Numerical routines, written as graphs: solvers, linear algebra and special functions.

Each is made of loop nodes, so its code does not grow with the size of its problem. The rules in
`tracing/rules` give them the names and conventions of NumPy and SciPy.
"""
