"""A hundred evaluations of a tuning task, beside random search and Optuna's default sampler."""

from collections.abc import Callable

import numpy as np
from scipy.stats import mannwhitneyu

import gpu_anneal as ga

from ..problems.tuning import TASKS, Tuning
from .options import Options

_EVALUATIONS, _QUICK_EVALUATIONS = 100, 12
_RUNS_PER_SEED = 10


def _ours(task: Tuning, evaluations: int, seed: int) -> float:
    settings = {"maxfun": evaluations, "trace": False, "device": "cpu", "disp": False}
    return float(ga.minimize(task.loss, task.bounds, rng=seed, **settings).fun)


def _random_search(task: Tuning, evaluations: int, seed: int) -> float:
    low, high = np.transpose(task.bounds)
    points = np.random.default_rng(seed).uniform(low, high, (evaluations, len(low)))
    return min(map(task.loss, points))


def _optuna(task: Tuning, evaluations: int, seed: int) -> float:
    import optuna

    def loss(trial: optuna.Trial) -> float:
        ranges = enumerate(task.bounds)
        return task.loss(np.array([trial.suggest_float(str(k), *ends) for k, ends in ranges]))

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(loss, n_trials=evaluations)
    return study.best_value


_PEERS = {"random search": _random_search, "Optuna": _optuna}


def run(options: Options) -> None:
    evaluations = _QUICK_EVALUATIONS if options.quick else _EVALUATIONS
    runs = 1 if options.quick else _RUNS_PER_SEED * options.seeds

    def losses(search: Callable[[Tuning, int, int], float], task: Tuning) -> list[float]:
        return [search(task, evaluations, seed) for seed in range(runs)]

    title = f"The best loss after {evaluations} evaluations, median of {runs} runs"
    columns = ("Task", "gpu_anneal", *_PEERS, *(f"Wins over {who}" for who in _PEERS))
    with options.table(title, *columns) as table:
        for name, task in options.in_time(options.chosen(TASKS), table):
            ours = losses(_ours, task)
            theirs = [
                table.attempt(f"{who} on {name}", losses, search, task)
                for who, search in _PEERS.items()
            ]
            wins = [
                each and f"{mannwhitneyu(each, ours).statistic / runs**2:.0%}" for each in theirs
            ]
            table.add(name, *(each and float(np.median(each)) for each in (ours, *theirs)), *wins)
        table.note("Wins: the share of all pairs of runs in which ours is lower. Ties count half.")
