"""What is refused, and what the refusal says."""

import inspect
import io
import itertools
import random
import runpy
import time

import numpy as np
import pytest
from scipy import integrate, optimize, special

from gpu_anneal.tracing import Untraceable, recording, trace
from tests.tracing.support import box, defined_by

RNG = np.random.default_rng(0)
COUNT = itertools.count()


def solves_an_ode(x):
    return integrate.solve_ivp(lambda t, y: x[0] * y, (0, 1), [1.0]).y[0].max()  # here


def loops_on_a_value(x):
    values = [abs(x[0]) + 1]
    while values[-1] > 0.1:  # here
        values.append(values[-1] / 2)
    return sum(values)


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
        return special.struve(0, x[0]) if x[0] > 1.999 else x[0]  # here
    except BaseException:
        return 0.0


def swallows_an_unsupported_option(x):
    try:
        return np.sort(x, order=None)[0] if x[0] > 1.999 else x[0]  # here
    except Exception:
        return 0.0


def writes_a_file(x):
    if x[0] > 1.999:
        print("close to the wall", file=io.StringIO())  # here
    return x[0]


def first_selected(x):
    return x[x > -5][0]  # here


def rounds_to_single(x):
    return x.astype(np.float32).sum()  # here


@pytest.mark.parametrize(
    ("func", "words"),
    [
        (solves_an_ode, "length depends.*t_eval"),
        (loops_on_a_value, "this loop.*fixed shape"),
        (rarely_noisy, "differs from call to call"),
        (draws_from_a_generator, "differs from call to call"),
        (counts_with_an_iterator, "keeps its place"),
        (can_raise, "can raise RuntimeError.*np.inf"),
        (swallows_everything, "struve"),
        (swallows_an_unsupported_option, "order"),
        (writes_a_file, "output to a file"),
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


def sleeps(x):
    time.sleep(0)
    return x[0]


@pytest.mark.parametrize(
    ("func", "cause"),
    [
        (sleeps, "time.sleep"),
        (lambda x: np.linalg.eigvals(np.diag(x)).real.max(), "eigvals"),
        (lambda x: optimize.ridder(lambda t: t - x[0], -9, 9), "ridder"),
        (lambda x: optimize.leastsq(lambda t: t - x[0], 1.0)[0][0], "leastsq"),
    ],
)
def test_no_remedy_is_given_where_none_would_work(func, cause, capfd):
    with pytest.raises(Untraceable, match=cause) as refusal:
        trace(func, *box(2))
    assert "Instead" not in str(refusal.value)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "body", ["__import__('time').sleep(0)", "assert x[0] < 1.999", "exec('x + 1'); x.ctypes"]
)
def test_a_cause_inside_a_package_is_put_at_the_users_call(body, tmp_path):
    file = tmp_path / "site-packages" / "surrogate" / "model.py"
    file.parent.mkdir(parents=True)
    file.write_text(f"def predict(x):\n    {body}\n    return x[0]\n")
    predict = runpy.run_path(str(file))["predict"]

    def func(x):
        return predict(x)

    with pytest.raises(Untraceable) as refusal:
        trace(func, *box(1))
    place = f"{__file__}, line {func.__code__.co_firstlineno + 1}"
    assert str(refusal.value) == f"{place}: cannot trace this call into the package surrogate."
    with pytest.raises(Untraceable, match=r"^gpu_anneal cannot .* package surrogate\.$"):
        trace(predict, *box(1))


@pytest.mark.parametrize("make", [np.ones, lambda shape: list(np.ones(shape))])
def test_a_row_that_is_chosen_by_value_cannot_be_changed(make):
    def func(x):
        rows = make((2, 2))
        rows[int(x[0] > 1.999)][0] = 5
        return rows[1][0]

    with pytest.raises(Untraceable, match="chosen by value"):
        trace(func, *box(1))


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
