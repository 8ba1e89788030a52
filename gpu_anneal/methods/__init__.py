"""The optimisation methods: what one chain does in one step, and when the chains have done enough.

A method is written once, as array code for a single chain. Running that code records a program,
which any backend can then run for thousands of chains. Start at `base.py`, then `classic.py`.
"""
