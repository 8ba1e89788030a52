"""The default method: rounds of doubling length, in which each chain anneals, hops and polishes.

| File | Holds |
|---|---|
| `rounds.py` | The settings, and the sequence of phases. Start here |
| `anneal.py`, `moves.py`, `temperature.py` | Annealing from a fresh random point |
| `hop.py`, `polish.py` | Basin hopping, and the refinement of each chain's best point |
| `quench.py` | The stage that runs the local search for both |
| `evidence.py` | When the chains have shown enough |
| `budget.py` | How many chains run, and for how long |
| `exchange.py` | Cooperation between chains |
"""

from .rounds import Adaptive

__all__ = ["Adaptive"]
