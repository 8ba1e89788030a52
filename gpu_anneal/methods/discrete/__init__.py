"""The default method in a discrete space: rounds of annealing from random points, ever longer.

| File | Holds |
|---|---|
| `rounds.py` | The sequence of phases, and the budget. Start here |
| `annealing.py` | The start of a round, and annealing that evaluates the objective for each move |
| `stretch.py` | Annealing that makes many moves in a step, and pays only for what they change |
| `flips.py`, `assignments.py`, `tours.py` | Stretches for the classic forms of objective |
| `changes.py` | Stretches for any other sums of small terms, also with constraints |
| `moves.py` | Random points and moves, which `Classic` shares |
| `thermostat.py`, `weights.py` | The temperature, and the penalty for constraints |
| `evidence.py` | When the chains have shown enough |
"""
