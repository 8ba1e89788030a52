"""No failure inside the tracer reaches the user, whatever the function is made of."""

import ctypes
import sys
import warnings
import weakref

import numpy as np
import pytest

from gpu_anneal.tracing import Untraceable, trace, tracer
from tests.tracing.support import assert_faithful, box, defined_by, each


class ForeignLibrary:
    """Like the bindings that numba holds: every attribute is a function, even `__dict__`."""

    __slots__ = ()

    def __getattr__(self, name):
        return lambda: None


class Compiled:
    """Like a function from Cython: it takes only real arrays."""

    def __init__(self):
        self.library = ForeignLibrary()
        self.dead_proxy = weakref.proxy(Options())

    def __call__(self, x):
        return sum(memoryview(x).tolist())


class Options:
    def __getattr__(self, name):
        return {"scale": 2.0}[name]


class Hostile:
    def _fail(self, *_):
        raise RuntimeError("do not touch")

    __getattribute__ = __eq__ = __len__ = __bool__ = __hash__ = __repr__ = _fail

    def __call__(self, x):
        return x[0]


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError


COMPILED, HOSTILE, OPTIONS = Compiled(), Hostile(), Options()
C_FUNCTION = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(lambda v: 2 * v)


def recurses(x, depth=None):
    depth = sys.getrecursionlimit() - 200 if depth is None else depth
    return recurses(x, depth - 1) if depth else x[0]


def rarely_exits(x):
    if x[0] > 1.999:
        sys.exit(1)
    return x[0]


def rarely_raises_the_unprintable(x):
    if x[0] > 1.999:
        raise Unprintable
    return x[0]


@each(
    lambda x: COMPILED(x) + 1,
    lambda x: HOSTILE(x),
    lambda x: C_FUNCTION(x[0]),
    recurses,
    rarely_exits,
    rarely_raises_the_unprintable,
)
def test_an_odd_helper_makes_a_black_box(func):
    with pytest.raises(Untraceable, match=r"test_odd_objects\.py, line"):
        trace(func, *box(2))


def test_an_odd_objective_makes_a_black_box():
    for func in (COMPILED, HOSTILE):
        with pytest.raises(Untraceable):
            trace(func, *box(2))


def test_the_caller_of_the_tracer_is_never_blamed():
    with pytest.raises(Untraceable) as refusal:
        trace(np.nanmedian, *box(2))
    assert __file__ not in str(refusal.value)


def test_odd_objects_do_no_harm_if_they_never_meet_the_variables():
    def func(x, options):
        return x[0] * options.scale * OPTIONS.scale + len([COMPILED]) * C_FUNCTION(1.0)

    assert_faithful(func, *box(1), (Options(),))


def test_a_fault_in_the_tracer_is_a_refusal(monkeypatch):
    monkeypatch.setattr(tracer, "roll_loops", lambda *_: [][0])
    with pytest.raises(Untraceable, match="IndexError"):
        trace(lambda x: x[0], *box(1))


def test_the_functions_own_error_arrives_as_it_was_raised():
    def func(x):
        raise KeyError("missing") from OSError("cause")

    with pytest.raises(KeyError, match="missing") as caught:
        trace(func, *box(1))
    assert isinstance(caught.value.__cause__, OSError)
    assert caught.value.__context__ is None


@each(
    lambda x: np.log(x[0]) + np.exp(-1000 * x[1] ** 2) + (1 / x[1] if x[0] > 0 else 0),
    lambda x: abs(float(x[0]) ** 2 - int(x[1]) ** 3) + float(np.exp(900 * x[1])) ** 2,
    lambda x: np.interp(x, [0, 0, 1], [1, 2, 3]).sum(),
)
def test_strict_error_settings_do_not_stop_a_trace(func):
    with np.errstate(all="raise"), warnings.catch_warnings(action="error"):
        trace(func, [0, 0], [1e-310, 2])
        assert np.geterr()["under"] == "raise"


def test_source_that_warns_when_it_is_compiled_is_still_found():
    text = "def f(x):\n    assert 1 is not 2\n    return sum(v if v > 0 else 0 for v in x)\n"
    with warnings.catch_warnings(action="ignore"):
        func = defined_by(text, "<cell that warns>", as_cell=True)
    with warnings.catch_warnings(action="error"):
        assert trace(func, *box(10)).value.shape == ()
