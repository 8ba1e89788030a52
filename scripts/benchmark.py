#!/usr/bin/env python3
"""Measure gpu_anneal beside its peers, in an environment of its own. See `--help`.

`python -m scripts.benchmarks` does the same with the libraries of the present environment.
"""

import sys

from environment import cuda_extra, hand_over, prepare

cuda = cuda_extra()
peers = ["cluster", "benchmark", f"benchmark-{cuda}"] if cuda else ["cluster", "benchmark"]
programs = prepare(".venv-benchmark", [cuda], optional=peers)
# -P: the package `scripts` is the checkout's, not one in the current folder.
hand_over([programs / "python", "-P", "-m", "scripts.benchmarks", *sys.argv[1:]])
