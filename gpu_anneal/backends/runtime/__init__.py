"""The runtime: the chains' state in memory, and the kernels that advance it on each backend."""
