"""What is asked: the function and its data, the search space, constraints and sweeps."""
