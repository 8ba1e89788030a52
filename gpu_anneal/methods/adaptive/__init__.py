"""The default method: rounds in which each chain evolves, anneals, hops, challenges and polishes.

| File | Holds |
|---|---|
| `rounds.py` | The settings, and the sequence of phases. Start here |
| `design.py` | The first round of a black box |
| `evolution.py` | The evolution strategy, for rugged and rotated valleys |
| `effort.py`, `rest.py` | How much of a round goes to it |
| `windows.py`, `magnitudes.py` | The window, linear or over many decades, of each chain |
| `anneal.py`, `moves.py`, `temperature.py` | Annealing from a fresh random point |
| `incremental_anneal.py` | The same for many variables, where a move changes few terms |
| `hop.py`, `polish.py` | Basin hopping, and the refinement of each chain's best point |
| `quench.py` | The stage that runs the local search for both |
| `challenge.py` | Tests of each best point: its noise, and whether it lies on a plateau |
| `single_precision.py` | Annealing and hopping in float32, where a check allows it |
| `leads.py` | Points from float32 or loose solvers, which count only once valued exactly |
| `evidence.py`, `verdict.py` | When the chains have shown enough |
| `budget.py`, `traced_budget.py` | How many chains run, and for how long |
| `exchange.py` | Cooperation between chains |
"""

from .rounds import Adaptive

__all__ = ["Adaptive"]
