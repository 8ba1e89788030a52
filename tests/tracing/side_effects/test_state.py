"""State that outlives a call is refused. Counters, caches of constants and scratch are not."""

import functools

import numpy as np
import pytest

from gpu_anneal.tracing import Untraceable, trace
from gpu_anneal.tracing.values.stand_in import Symbolic
from tests.tracing.support import assert_faithful, box


class Stateful:
    def __init__(self):
        self.calls, self.best, self.last = 0, -1.999, None
        self.log, self.cache, self.previous = [], {}, np.zeros(2)

    def counts(self, x):
        self.calls += 1
        return x[0]

    def depends_on_count(self, x):
        self.calls += 1
        return x[0] + (self.calls > 10_000)

    def logs(self, x):
        self.log.append(x.copy())
        return x[0]

    def logs_rarely(self, x):
        if x[0] > 1.999:
            self.log.append(x)
        return x[0]

    def keeps_last(self, x):
        self.last = x
        return x[0]

    def keeps_best(self, x):
        if x[0] < self.best:
            self.best = x[0]
        return x[0]

    def caches(self, x):
        return self.cache.setdefault(tuple(x), x[0])

    def remembers_in_an_array(self, x):
        far = np.sum(self.previous) > 3.99
        self.previous[:] = x
        return self.previous[0] + far

    def rarely_overwrites_array(self, x):
        if x[0] > 1.999:
            self.previous[:] = x
        return x[0]


@pytest.mark.parametrize(
    "name", [name for name in vars(Stateful) if not name.startswith(("_", "counts"))]
)
def test_hidden_state_is_refused_and_no_stand_in_stays(name):
    owner = Stateful()
    with pytest.raises(Untraceable, match="self"):
        trace(getattr(owner, name), *box(2))
    kept = [*vars(owner).values(), *owner.log, *owner.cache.values()]
    assert not any(isinstance(value, Symbolic) for value in kept)
    assert np.isfinite(owner.previous).all()


def test_a_call_counter_gives_a_note_and_counts_real_calls():
    owner, calls = Stateful(), 0

    def func(x):
        nonlocal calls
        calls += 1
        return owner.counts(x)

    (note,) = trace(func, *box(2)).notes
    assert "result.nfev" in note
    assert type(calls) is int
    assert owner.calls == calls > 0


def test_a_cache_of_constants_and_a_seeded_generator_are_no_state():
    grid = functools.cache(lambda: np.linspace(0, 1, 5))
    traced = trace(lambda x: (x[0] * grid()) @ np.random.default_rng(3).random(5), *box(1))
    assert traced.notes == ()


class Workspace:
    def __init__(self):
        self.values, self.named = np.array([0.0, 2.0, 0.0]), {"rate": 0.0, "gain": 3.0}

    def __call__(self, x):
        self.values[[0, 2]] = x
        self.named["rate"] = x[0]
        return self.values.prod() + self.named["rate"] * self.named["gain"]


def test_scratch_space_is_no_state():
    workspace = Workspace()
    assert_faithful(workspace, *box(2))
    assert workspace.values[1] == 2
