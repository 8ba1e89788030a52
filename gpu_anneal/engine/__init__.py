"""The engine, which runs a method's chains over time, on whatever hardware there is.

| Concept | Files | Is |
|---|---|---|
| Options | `options.py` | The user's keywords, checked |
| Plan | `plan.py`, `devices.py`, `hardware.py` | All that is settled before the search |
| Run | `run.py`, `attempts.py`, `progress.py`, `interrupts.py` | The search as a whole |
| Batch | `batch.py`, `state.py` | The cells that are on a device together |
| Driver | `driver.py`, `local.py`, `parallel.py`, `executors.py` | What moves a batch's chains |
| Pool | `pools.py` | What spreads the points of a black box |
| Stopping | `stopping.py` | The rules that give each cell its status |
| Checkpoint | `checkpoint.py`, `identity.py` | What is kept of a run, and who may resume it |
| Report | `report.py`, `messages.py`, `description.py` | The result |
| Records | `recording.py`, `attainment.py` | The samples and paths that the result holds |
"""
