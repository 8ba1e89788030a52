"""Formulas mean what they say, and nothing else runs."""

import math

import numpy as np
import pytest

from gpu_anneal.problem.formula import FUNCTIONS, parse_formula


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("x + y^2", 11),
        ("2*x^2*y", 24),
        ("-x^2", -4),
        ("x^y^x", 512),
        ("x**-1 + 2^-1", 1),
        ("y - x - 1", 0),
        ("12 / x / y", 2),
        ("+y % x", 1),
        ("y", 3),
        ("1e-3", 0.001),
        ("  x +\n y", 5),
        ("max(x, y) - min(x, -y) + abs(-x)", 8),
        ("ln(e) + cos(2*pi*x) + atan2(y, x)", 2 + math.atan2(3, 2)),
        ("+".join(["x"] * 1000), 2000),
    ],
    ids=lambda value: str(value)[:30],
)
def test_value(text, value):
    assert parse_formula(text, ["x", "y"])(np.array([2.0, 3.0])) == pytest.approx(value)


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if hasattr(math, name)])
def test_functions_agree_with_math(name):
    point = [1.5 if name == "acosh" else 0.5, 0.25][: FUNCTIONS[name].nin]
    names = ["a", "b"][: len(point)]
    formula = parse_formula(f"{name}({', '.join(names)})", names)
    assert formula(np.array(point)) == pytest.approx(getattr(math, name)(*point))


def test_variables_may_be_unicode_and_hide_constants():
    assert parse_formula("온도 - µ * e", ["e", "µ", "온도"])(np.array([2.0, 3.0, 10.0])) == 4


@pytest.mark.parametrize("text", ["9^9^9^9", "1/0", "9" * 400])
def test_huge_numbers_are_infinite_at_once(text):
    with np.errstate(all="ignore"):
        assert parse_formula(text, ["x"])(np.zeros(1)) == np.inf


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("__import__('os')", "Unknown function '__import__'"),
        ("x.real", "Attribute"),
        ("x.__class__()", "only numbers"),
        ("x[0]", "Subscript"),
        ("(lambda: 1)()", "only numbers"),
        ("sin(x, out=x)", "only numbers"),
        ("sin(*x)", "Starred"),
        ("sin(x, x)", "takes 1"),
        ("x < 1", "Compare"),
        ("x + z", "Unknown name 'z'.*x"),
        ("'x'", "not a real number"),
        ("1j", "not a real number"),
        ("True", "not a real number"),
        ("x # + 1", "#"),
        ("2x", "Cannot read"),
        ("", "Cannot read"),
        ("(" * 10_000 + "x" + ")" * 10_000, "nested"),
        ("-" * 100_000 + "x", "too deep"),
    ],
    ids=lambda value: value[:20],
)
def test_refused(text, reason):
    with pytest.raises(ValueError, match=reason) as caught:
        parse_formula(text, ["x"])
    assert len(str(caught.value)) < 300


@pytest.mark.parametrize("names", [["a/b"], ["lambda"], ["x", "x"]])
def test_names_that_a_formula_cannot_use(names):
    with pytest.raises(ValueError, match=names[0]):
        parse_formula("1", names)
