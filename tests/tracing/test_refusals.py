"""What is refused, what the refusal says, and what is left behind."""

import functools
import inspect
import itertools
import math
import random
import warnings

import numpy as np
import pytest
from scipy import integrate, special

from gpu_anneal.tracing import Untraceable, call_objective, recording, trace
from gpu_anneal.tracing.values.stand_in import Symbolic
from tests.tracing.support import box, defined_by

RNG = np.random.default_rng(0)
COUNT = itertools.count()


def solves_an_ode(x):
    return integrate.solve_ivp(lambda t, y: x[0] * y, (0, 1), [1.0]).y[0, -1]  # here


def loops_on_a_value(x):
    v = abs(x[0]) + 1
    while v > 0.1:  # here
        v /= 2
    return v


def loops_until_a_break(x):
    v = abs(x[0]) + 1
    while True:  # here
        v /= 2
        if v < 0.1:
            return v


def rarely_noisy(x):
    return x[0] + (random.random() < 1e-9)  # here


def draws_from_a_generator(x):
    return x[0] + RNG.normal()  # here


def counts_with_an_iterator(x):
    return x[0] + (next(COUNT) > 10_000)  # here


def can_raise(x):
    if x[0] > 1.999:
        raise RuntimeError("unstable")  # here
    return x[0]


def swallows_everything(x):
    try:
        return special.jv(0, x[0]) if x[0] > 1.999 else x[0]  # here
    except BaseException:
        return 0.0


def swallows_an_unsupported_option(x):
    try:
        return np.sort(x, stable=True)[0] if x[0] > 1.999 else x[0]  # here
    except Exception:
        return 0.0


def prints(x):
    if x[0] > 1.999:
        print("close to the wall")  # here
    return x[0]


def first_selected(x):
    return x[x > -5][0]  # here


def rounds_to_single(x):
    return x.astype(np.float32).sum()  # here


@pytest.mark.parametrize(
    ("func", "words"),
    [
        (solves_an_ode, "solve_ivp.*fixed steps"),
        (loops_on_a_value, "`while`.*`for`"),
        (loops_until_a_break, "`while`.*`for`"),
        (rarely_noisy, "differs from call to call"),
        (draws_from_a_generator, "differs from call to call"),
        (counts_with_an_iterator, "keeps its place"),
        (can_raise, "can raise RuntimeError.*np.inf"),
        (swallows_everything, "jv"),
        (swallows_an_unsupported_option, "stable"),
        (prints, "output"),
        (first_selected, "length depends"),
        (rounds_to_single, "float32"),
    ],
    ids=lambda item: getattr(item, "__name__", ""),
)
def test_a_refusal_names_the_line_the_cause_and_a_remedy(func, words):
    lines, start = inspect.getsourcelines(func)
    line = start + next(k for k, text in enumerate(lines) if "# here" in text)
    with pytest.raises(Untraceable, match=words) as refusal:
        trace(func, *box(2))
    assert str(refusal.value).startswith(f"{__file__}, line {line}: ")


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


def test_a_function_that_tells_stand_ins_apart_fails_verification():
    with pytest.raises(Untraceable, match="faithfully"):
        trace(lambda x: x[0] + 1e-6 * (x.__class__ is np.ndarray), *box(1))


@pytest.mark.parametrize("make", [np.ones, lambda shape: list(np.ones(shape))])
def test_a_row_that_is_chosen_by_value_cannot_be_changed(make):
    def func(x):
        rows = make((2, 2))
        rows[int(x[0] > 1.999)][0] = 5
        return rows[1][0]

    with pytest.raises(Untraceable, match="chosen by value"):
        trace(func, *box(1))


def test_chaos_passes_verification():
    def func(x):
        v = x[0]
        for _ in range(200):
            v = 4 * (v - v**3) / (1 + v)
        return v

    assert trace(func, *box(1, 0.1, 0.9)).value.shape == ()


def test_without_source_a_try_is_refused():
    text = "def f(x):\n try:\n  return x[0]\n except Exception:\n  return 0.0"
    with pytest.raises(Untraceable, match="source cannot be found"):
        trace(defined_by(text), *box(1))


def test_tracing_stops_at_its_budget(monkeypatch):
    monkeypatch.setattr(recording, "MAX_OPERATIONS", 1000)
    with pytest.raises(Untraceable, match="more than 1,000 operations"):
        trace(lambda x: sum(x[0] * k for k in range(2000)), *box(1))


def test_global_random_state_is_untouched():
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]
    trace(lambda x: x @ x, *box(2))
    np.testing.assert_equal(np.random.get_state()[1:3], before)


@pytest.mark.parametrize(
    ("func", "words"),
    [
        (lambda x: x - 1, r"shape \(2,\).*residuals"),
        (lambda x: None, "None"),
        (lambda x: x[0] + 1j, "complex"),
        (lambda x: "1.0", "'1.0'"),
    ],
)
def test_a_result_that_is_no_number_is_a_type_error(func, words):
    with pytest.raises(TypeError, match=words):
        trace(func, *box(2))


def test_arithmetic_errors_count_as_nan_in_silence():
    functions = [lambda x: math.sqrt(-1), lambda x: 1 / 0, lambda x: np.log(-x)[:1]]
    with warnings.catch_warnings(action="error"):
        assert all(math.isnan(call_objective(func, np.ones(2), ())) for func in functions)


def test_other_errors_reach_the_caller_with_the_point():
    def func(x):
        x[0] = 9
        raise ValueError("expected a calibration")

    point = np.array([0.25])
    with pytest.raises(ValueError, match="calibration") as error:
        call_objective(func, point, ())
    assert "[0.25]" in error.value.__notes__[0]
    assert point[0] == 0.25
