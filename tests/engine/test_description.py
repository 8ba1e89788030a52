"""What a result says of the function that it minimised."""

from functools import partial

import numpy as np

import gpu_anneal as ga
from gpu_anneal.engine.description import function_name, plain_arguments
from tests.runs import classic, rastrigin


class Simulator:
    def __call__(self, x):
        return x[0]


def test_names():
    functions = [partial(rastrigin, shift=1), Simulator(), lambda x: x[0] ** 2, lambda x: -x[1]]
    names = ["rastrigin", "Simulator", "lambda x: x[0] ** 2", "lambda x: -x[1]"]
    assert list(map(function_name, functions)) == names


def test_a_file_names_its_objective_and_its_plain_arguments(tmp_path):
    classic(out=tmp_path / "run.h5")
    result = ga.load(tmp_path / "run.h5")
    assert (result.objective, result.settings["args[0]"]) == ("rastrigin", 0.5)


def test_a_fit_names_its_model():
    def line(x, a):
        return a * x

    assert ga.fit(line, [1, 2], [2, 4], trace=False, maxfun=50).objective == "line"


def test_an_object_that_looks_up_its_attributes_has_the_name_of_its_class():
    class Parameters(Simulator, dict):
        __getattr__ = dict.__getitem__

    assert function_name(Parameters()) == "Parameters"


def test_arguments_that_the_file_cannot_hold_are_left_out():
    args = np.longdouble(1), np.timedelta64(1, "s"), 10**5000, 1j, "text", np.float32(2), 3
    assert plain_arguments(args) == {"args[5]": 2, "args[6]": 3}
