"""Stand-ins, the values that a function computes with while it is traced."""
