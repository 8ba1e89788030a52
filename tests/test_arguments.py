"""Bad arguments get an error that names the cause; odd ones and odd objectives get an answer."""

import math
import sys
import types
import warnings

import numpy as np
import pytest
from scipy.optimize import Bounds

import gpu_anneal as ga
from gpu_anneal.backends.runtime import compiler
from gpu_anneal.engine import hardware

B = [(-1, 1)] * 2
METHODS = ["adaptive", "classic"]


def square(x, centre=0.0):
    return ((x - centre) ** 2).sum()


def never_called(x):
    pytest.fail("work began before the arguments were checked")


@pytest.mark.parametrize(
    ("keywords", "complaint"),
    [
        ({"x0": [5, 0]}, r"x\[0\] = 5.0, outside"),
        ({"x0": [0, np.nan]}, r"x\[1\] = nan"),
        ({"x0": [0, 0, 0]}, r"x\[0\] to x\[1\].*not \(3,\)"),
        ({"x0": [[0, 0]] * 3, "chains": 2}, "3 rows"),
        ({"x0": [[0, 0]] * 3, "maxfun": 2}, "raise maxfun"),
        ({"bounds": [(0, 1), (1, 0)]}, r"x\[1\] are reversed"),
        ({"bounds": {"a": (0, 1), "rate": (0, np.nan)}}, "rate hold NaN"),
        ({"bounds": [(np.inf, np.inf)]}, r"x\[0\] hold no number"),
        ({"bounds": [(0, None)], "x0": [np.inf]}, r"x\[0\] = inf"),
        ({"bounds": [(None, 1)], "method": "classic"}, r"x\[0\] must be finite"),
        ({"bounds": [(0, 1), None]}, r"x\[1\] must be two numbers"),
        ({"bounds": (0, 1)}, r"as in bounds=\[\(low, high\)"),
        ({"bounds": []}, "bounds must give"),
        ({"bounds": None}, "Give bounds"),
        ({"bounds": 3}, "bounds must be a sequence"),
        ({"chains": 0}, "chains must be a whole number.*not 0"),
        ({"chains": 2.5}, "chains must be a whole number"),
        ({"chains": 10**9}, "GB"),
        ({"maxfun": -1}, "maxfun must be"),
        ({"maxfun": 5, "chains": 10}, "raise maxfun"),
        ({"maxfun": 3, "method": "classic", "trace": False}, "raise it to 5"),
        ({"maxtime": 0}, "maxtime must be"),
        ({"target": np.nan}, "target must be"),
        ({"rng": -1}, "rng must be"),
        ({"rng": 0.5}, "rng must be"),
        ({"method": "clasic"}, "did you mean 'classic'"),
        ({"device": "cuda"}, "device must be"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"fuse": True, "trace": False}, "drop one"),
        ({"resume": True}, "give out="),
        ({"chainz": 4}, "did you mean 'chains'"),
        ({"seed": 1}, "use rng="),
        ({"maxiter": 1}, "use maxfun="),
        ({"steps": 10}, r"Classic\(steps="),
    ],
)
def test_bad_keywords(keywords, complaint):
    # Memory and the method are judged once the objective is traced.
    func = (
        square
        if keywords.get("chains") == 10**9 or keywords.get("method") == "classic"
        else never_called
    )
    with pytest.raises((ValueError, TypeError, MemoryError), match=complaint):
        ga.minimize(func, **{"bounds": B} | keywords)


@pytest.mark.parametrize(
    "setting",
    [
        {"steps": 0},
        {"steps": "9"},
        {"steps": ga.Each([5, -1])},
        {"cooling": 0},
        {"cooling": 1.01},
        {"cooling": np.nan},
        {"rejections": 0},
        {"temperature": -1},
        {"min_temperature": 1},
        {"move": "gauss"},
        {"stepz": 1},
    ],
)
def test_bad_settings(setting):
    with pytest.raises((ValueError, TypeError), match=next(iter(setting))):
        ga.Classic(**setting)


def test_counts_may_be_floats_or_numpy_integers():
    result = ga.minimize(
        square, B, method=ga.Classic(steps=np.int8(3)), chains=1e5, rng=np.int64(1)
    )
    assert (len(result.chains.fun), result.nit) == (100_000, 3)


@pytest.mark.parametrize("bounds", [B, np.array(B), Bounds([-1, -1], 1), {"a": B[0], "b": B[1]}])
@pytest.mark.parametrize("args", [0.25, (0.25,), [0.25]])
def test_forms_of_bounds_and_args(bounds, args):
    np.testing.assert_allclose(ga.minimize(square, bounds, args, target=1e-20).x, 0.25)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("vectorized", [False, True])
def test_no_evaluation_leaves_the_box(method, dtype, vectorized):
    seen = []

    def watched(x):
        seen.append(x.T.reshape(-1, 2))
        return ((x - 3) ** 2).sum(axis=0)

    keywords = {"trace": False, "vectorized": vectorized, "device": "cpu", "chains": 4}
    result = ga.minimize(
        watched, [(-1, 1), (-0.7, 0.1)], method=method, dtype=dtype, rng=0, **keywords
    )
    points = np.vstack(seen).astype(float)
    assert (points >= [-1, -0.7]).all()
    assert (points <= [1, 0.1]).all()
    assert result.x == pytest.approx([1, 0.1], abs=1e-7 if dtype == "float32" else 0)
    assert "x[0], x[1] lie on a bound" in result.message
    # One more call gives the value in double precision.
    assert result.nfev + (vectorized and dtype == "float32") == len(points)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("keywords", [{}, {"method": "classic"}, {"trace": False}, {"dtype": "f4"}])
def test_a_fixed_variable_keeps_its_value(keywords):
    result = ga.minimize(square, [(2.1, 2.1), (-1, 1)], rng=0, **keywords)
    assert (result.chains.x[:, 0] == 2.1).all()
    assert result.x[1] == pytest.approx(0, abs=1e-3)
    assert "bound" not in result.message


@pytest.mark.parametrize("trace", [True, False])
def test_tiny_and_huge_ranges_get_the_same_accuracy(trace):
    scales = np.array([1e-6, 1e6])
    result = ga.minimize(
        lambda x: square(x / scales, 0.3), [(0, 1e-6), (0, 1e6)], rng=0, trace=trace
    )
    np.testing.assert_allclose(result.x, 0.3 * scales, rtol=1e-6)


def half_undefined(x, filler):
    return np.where(x[0] < 0, filler, square(x, 0.5))


@pytest.mark.parametrize("filler", [np.nan, np.inf])
@pytest.mark.parametrize("method", METHODS)
def test_undefined_regions_never_win(method, filler):
    result = ga.minimize(half_undefined, B, filler, method=method, x0=[-0.9, 0], rng=0)
    np.testing.assert_allclose(result.x, 0.5, atol=0.01)
    assert np.isfinite(result.chains.fun).all()
    assert np.isfinite(result.chains.temperature).all()


@pytest.mark.parametrize("method", METHODS)
def test_nan_everywhere_is_a_failure(method):
    result = ga.minimize(lambda x: np.sqrt(x[0] - 5), B, method=method)
    assert (result.success, result.hits, result.status) == (False, 0, ga.Status.NO_FINITE_VALUE)
    assert "NaN" in result.message


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("trace", [True, False])
def test_arithmetic_errors_count_as_nan(trace):
    def fragile(x):
        return (math.log(x[0]) + 1) ** 2 + math.exp(-2000 * x[1]) + x[1] ** 2 + np.exp(-900 * x[1])

    result = ga.minimize(fragile, B, trace=trace, rng=0)
    assert result.x[0] == pytest.approx(1 / math.e, rel=1e-4)


def test_other_exceptions_reach_the_caller_with_the_point():
    def picky(x):
        if x[0] > 0.99:
            raise KeyError("too large")
        return -x[0]

    with pytest.warns(UserWarning, match="cannot trace"), pytest.raises(KeyError) as caught:
        ga.minimize(picky, B, rng=0)
    assert "x = [" in caught.value.__notes__[0]


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_objective_gives_finite_fields(method):
    result = ga.minimize(lambda x: 4.0, B, method=method)
    assert (result.success, result.fun) == (method == "classic", 4)
    assert all(np.isfinite(array).all() for _, array, _ in result.chains.arrays())


@pytest.mark.parametrize("trace", [True, False])
@pytest.mark.parametrize(
    ("func", "complaint"),
    [(lambda x: x - 1, "residuals"), (lambda x: None, "None"), (lambda x: 1j * x[0], "complex")],
)
def test_the_objective_must_return_a_number(func, complaint, trace):
    with pytest.raises(TypeError, match=complaint):
        ga.minimize(func, B, trace=trace)


@pytest.mark.parametrize("trace", [True, False])
def test_the_objective_may_change_x_and_return_shape_one(trace):
    def careless(x):
        x -= 0.5
        return np.array([x @ x])

    np.testing.assert_allclose(ga.minimize(careless, B, trace=trace, rng=0).x, 0.5, atol=1e-6)


def test_an_untraceable_objective_runs_with_one_warning():
    log = []

    def logging(x):
        log.append(x)
        return square(x)

    with pytest.warns(UserWarning, match=r"test_arguments.py, line \d+") as caught:
        result = ga.minimize(logging, B, rng=0)
    assert [warning.filename for warning in caught] == [__file__]
    assert (result.traced, result.success) == (False, True)
    assert "Not traced" in result.message
    assert {type(x) for x in log} == {np.ndarray}
    with pytest.raises(ValueError, match="fuse=True needs"):
        ga.minimize(logging, B, fuse=True)


def test_new_data_are_seen_and_compile_nothing():
    centre = np.array([0.1, 0.2])

    def weighted(x, weight):
        return weight * square(x, centre)

    first = ga.source(weighted, B, 2.0, language="c", rng=1)
    np.testing.assert_allclose(ga.minimize(weighted, B, 2.0).x, [0.1, 0.2])
    centre += 0.3
    np.testing.assert_allclose(ga.minimize(weighted, B, 3.5).x, [0.4, 0.5])
    assert ga.source(weighted, [(-2, 3)] * 2, 3.5, language="c", rng=2) == first


def test_unseeded_runs_differ_and_repeat_from_their_seed():
    first, second = (ga.minimize(square, B, method="classic") for _ in range(2))
    again = ga.minimize(square, B, method="classic", rng=first.seed)
    assert first.fun != second.fun
    np.testing.assert_array_equal(again.chains.x, first.chains.x)


@pytest.fixture
def fresh_findings():
    cached = hardware.warn_once, compiler.load_library, compiler._warn_of_cache
    for function in cached:
        function.cache_clear()
    yield
    for function in cached:
        function.cache_clear()


def run_twice(**keywords):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        results = [
            ga.minimize(square, B, method="classic", chains=64, **keywords) for _ in range(2)
        ]
    assert results[1].fun < 0.01
    return results[1].backend, [str(warning.message) for warning in caught]


def test_cupy_without_a_driver(monkeypatch, fresh_findings, gpu_preferred):
    def no_driver():
        raise RuntimeError("cudaErrorInsufficientDriver")

    cuda = types.SimpleNamespace(runtime=types.SimpleNamespace(getDevice=no_driver))
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(cuda=cuda))
    backend, (warning,) = run_twice()
    assert backend == "native"
    assert "Install the NVIDIA driver" in warning
    with pytest.raises(RuntimeError, match="cudaErrorInsufficientDriver"):
        ga.minimize(square, B, device="gpu")


def test_no_compiler(monkeypatch, fresh_findings):
    monkeypatch.setenv("CC", "no-such-compiler")
    backend, (warning,) = run_twice(device="cpu")
    assert backend == "numpy"
    assert "slower" in warning
    with pytest.raises(RuntimeError, match="needs a compiler"):
        ga.minimize(square, B, device="cpu", fuse=True)


def test_unwritable_cache(monkeypatch, tmp_path, fresh_findings):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    backend, (warning,) = run_twice(device="cpu")
    assert backend == "native"
    assert "XDG_CACHE_HOME" in warning


def test_damaged_cache(monkeypatch, tmp_path, fresh_findings):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    run_twice(device="cpu")
    libraries = list(tmp_path.rglob("*.so"))
    assert libraries
    for library in libraries:
        library.write_bytes(library.read_bytes()[:5000])
    compiler.load_library.cache_clear()
    assert run_twice(device="cpu") == ("native", [])


def test_all_unknown_keywords_are_named_at_once():
    with pytest.raises(TypeError, match=r"(?s)'seed'.*'visit'.*'chainz'.*gpu_anneal\.scipy"):
        ga.minimize(never_called, B, seed=1, visit=2, chainz=1)
