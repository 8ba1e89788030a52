"""Lowering: array expressions become scalar ones in loops, and each array gets an address."""
