"""Branches, jumps and errors whose conditions depend on the variables."""
