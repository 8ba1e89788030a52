"""Every row of the table of operations: its derivative, its compiled value and its accuracy."""

import itertools

import mpmath
import numpy as np
import pytest

from gpu_anneal.graph.gradient import gradient
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import apply, reduce, symbol, where
from gpu_anneal.graph.operations import OPERATIONS, Op
from tests.support import BACKENDS, evaluate_on

# The operations from reals to reals that an objective can contain.
ARITIES = {
    name: row.arity
    for name, row in OPERATIONS.items()
    if row.partials and name not in (Op.WHERE, Op.SURROGATE)
} | dict.fromkeys([Op.FLOOR, Op.CEIL, Op.RINT, Op.TRUNC], 1)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-310, 1e-30, 709.5, -745.0, 1e22, -1e300]
SPECIAL += [np.inf, -np.inf, np.nan]
COMPILED = [name for name in BACKENDS if "py" not in str(name)]


@pytest.mark.parametrize("name", ARITIES)
def test_derivative_matches_finite_differences(name):
    x = symbol((ARITIES[name],))
    value = apply(name, *(x[k] for k in range(x.size)))
    points = np.random.default_rng(1).uniform(-3, 3, (x.size, 60))
    centre, slopes = evaluate([value, gradient(value, x)], {x: points})
    defined = np.isfinite(centre)
    assert defined.sum() > 10
    for slope, step in zip(slopes, 1e-7 * np.eye(x.size)[..., None], strict=True):
        above, below = (evaluate([value], {x: points + h})[0][defined] for h in (step, -step))
        np.testing.assert_allclose(slope[defined], (above - below) / 2e-7, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: np.sqrt((x * x).sum()), [0, 0]),
        (lambda x: abs(x).sum() + x[1], [0, 1]),
        (lambda x: np.hypot(x[0], x[1]) + np.arctan2(x[0], x[1]) + x[0], [1, 0]),
        (lambda x: abs(x[0]) ** 0.3 + x[1], [0, 1]),
        (lambda x: where(x[0] > 1.0, np.log(x[0] - 1.0) / x[1], 2.0 * x[1]), [0, 2]),
        (lambda x: np.log(x + np.array([-1.0, 1.0]))[1], [0, 1]),
        (lambda x: reduce(Op.MULTIPLY, x + np.array([0.0, 3.0])), [3, 0]),
        (lambda x: x.max(), [0.5, 0.5]),
    ],
)
def test_kinks_and_unused_nan_leave_the_gradient_finite(function, expected):
    x = symbol((2,))
    (slopes,) = evaluate([gradient(function(x), x)], {x: np.zeros((2, 1))})
    np.testing.assert_array_equal(slopes[:, 0], expected)


@pytest.mark.parametrize("backend", COMPILED)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_special_values_come_out_as_in_numpy(backend, dtype):
    x = symbol((2,))
    names = [name for name, arity in ARITIES.items() if arity < 3]
    roots = [apply(name, *(x[k] for k in range(ARITIES[name]))) for name in names]
    inputs = {x: np.array(list(itertools.product(SPECIAL, repeat=2))).T}
    found, expected = (evaluate_on(name, roots, inputs, dtype) for name in (backend, "numpy"))
    info = np.finfo(dtype)
    for name, actual, wanted in zip(names, found, expected, strict=True):
        # SciPy overflows early at the poles of the gamma function, and C does not.
        compared = abs(inputs[x][0]) > 1e-300 if name is Op.GAMMALN else slice(None)
        np.testing.assert_allclose(
            abs(actual[compared]) if name is Op.GAMMALN else actual,
            abs(wanted[compared]) if name is Op.GAMMALN else wanted,
            rtol=16 * info.eps,
            atol=info.tiny,
            err_msg=name,
        )


@pytest.mark.parametrize("backend", COMPILED)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_multiples_of_pi_leave_the_angle_exactly(backend, dtype):
    x, turns = symbol(), np.append(arguments(dtype), [0, 0.5, 3, np.inf, np.nan])
    roots = [np.sin(2 * np.pi * x), np.cos(x * (2 * np.pi))]
    sines, cosines = evaluate_on(backend, roots, {x: turns}, dtype)
    np.testing.assert_array_equal(cosines[-5:], [1, -1, 1, np.nan, np.nan])
    for found, exact in ((sines, mpmath.sinpi), (cosines, mpmath.cospi)):
        true = np.array([float(exact(2 * mpmath.mpf(turn))) for turn in turns[:-2]])
        assert (abs(found[:-2] - true) <= 4 * np.spacing(abs(true).astype(dtype))).all()


def arguments(dtype, count=250):
    """Small, moderate and huge numbers, and those near 1 and near multiples of pi / 2."""
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    signs = rng.choice([-1, 1], count)
    parts = [
        rng.uniform(-4, 4, count),
        rng.uniform(-1, 1, count) * np.log(info.max),
        signs * 2.0 ** rng.uniform(-10, 50, count),
        signs * 2.0 ** rng.uniform(info.minexp, info.maxexp - 1, count),
        1 + signs * 2.0 ** rng.uniform(-info.nmant, 0, count),
        np.pi / 2 * rng.integers(-1000, 1000, count),
    ]
    return np.concatenate(parts).astype(dtype).astype(float)


@pytest.mark.parametrize("backend", COMPILED)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_inline_functions_stay_within_four_ulp(backend, dtype):
    x, info = symbol((2,)), np.finfo(dtype)
    first = arguments(dtype)
    second = np.random.default_rng(2).uniform(-20, 20, len(first)).astype(dtype).astype(float)
    names = [
        "sin",
        "cos",
        "exp",
        "expm1",
        "log",
        "log10",
        "log2",
        "log1p",
        "cbrt",
        "tanh",
        "hypot",
        "power",
    ]
    roots = [apply(Op(name), *(x[k] for k in range(ARITIES[name]))) for name in names]
    results = evaluate_on(backend, roots, {x: np.stack([first, second])}, dtype)
    for name, found in zip(names, results, strict=True):
        errors = []
        for actual, *operands in zip(
            found.tolist(), *(first, second)[: ARITIES[name]], strict=True
        ):
            if name.startswith("exp") and abs(operands[0]) > 1e4:
                continue
            with mpmath.workprec(120):
                true = (
                    mpmath.log(*operands, 2) if name == "log2" else getattr(mpmath, name)(*operands)
                )
                if isinstance(true, mpmath.mpf) and info.tiny < abs(true) < float(info.max):
                    # Beside a zero of the sine, pi in twice the working precision shows.
                    reduction = (
                        (name in ("sin", "cos")) * float(info.eps) ** 2 * min(abs(operands[0]), 1e4)
                    )
                    ulp = float(np.spacing(info.dtype.type(abs(true))))
                    errors.append(float(abs(actual - true) - reduction) / ulp)
        assert len(errors) > 400
        assert np.max(errors) <= 4, name
