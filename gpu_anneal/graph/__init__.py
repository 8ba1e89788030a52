"""The intermediate representation in which both objectives and methods are recorded.

A graph of nodes is an array expression, and a program is a list of statements over such graphs.
Both describe one chain: whatever runs them adds the axis of chains.
"""
