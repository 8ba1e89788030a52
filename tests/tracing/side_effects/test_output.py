"""Printing and logging are left out with one note, and no text of a stand-in gets out."""

import dataclasses
import datetime
import logging
import pprint
import sys
import time
import warnings

import numpy as np
import pytest

from gpu_anneal.tracing import Untraceable, trace
from tests.tracing.support import assert_faithful, box, defined_by, each

LOGGER = logging.getLogger("model")


@dataclasses.dataclass
class Settings:
    rate: float


def reports_in_every_way(x):
    cost = x @ x
    if x[0] > 1.9999:
        print("wall", x, cost, sep=" | ", file=sys.stderr)
        print(f"wall {x[0]:{8}.3f} {cost=} { {'x': x} } {Settings(x[0])!r}".upper() + "!")
        print("wall %.3f %s" % (cost, x), "%e" % cost, "{:.2f}".format(cost))  # noqa: UP031, UP032
        sys.stdout.write("wall " + ", ".join(f"{v:.2f}" for v in x) + " ".join(map(str, x)))
        sys.stdout.flush()
        pprint.pprint({"wall": np.array2string(np.round(x, 2))})
        LOGGER.warning("wall")
        LOGGER.log(logging.ERROR, "wall %s", x)
        logging.warning(f"wall {cost}")
        warnings.warn(f"wall {cost}", stacklevel=1)
    return cost


def test_output_is_left_out_with_one_note_that_names_its_first_line(capfd, caplog):
    (note,) = assert_faithful(reports_in_every_way, *box(2)).notes
    assert f"line {reports_in_every_way.__code__.co_firstlineno + 3})" in note
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


def test_progress_reports_give_one_note_and_show_only_real_calls(capsys):
    calls = 0

    def func(x):
        nonlocal calls
        calls += 1
        message = f"{x[0]}"
        if calls % 2 == 0:
            message += " "
            print(message)
        return x[0]

    (note,) = trace(func, *box(1)).notes
    assert "counts its calls" in note
    assert "prints or logs" in note
    assert len([float(word) for word in capsys.readouterr().out.split()]) == calls // 2


def test_a_function_without_source_may_print():
    assert trace(defined_by("def f(x):\n print(x)\n return x[0]"), *box(1)).notes


def test_a_log_that_is_switched_off_and_text_of_known_values_need_no_note():
    def func(x):
        LOGGER.debug(f"at {x}")
        return sum({"a0": 2.0, "a1": 3.0}[f"a{k:d}"] * x[k] for k in range(2))

    assert assert_faithful(func, *box(2)).notes == ()


@each(
    lambda x: float(f"{x[0]:.2f}"),
    lambda x: x[0] + (str(x[0]) == "1.0"),
    lambda x: x[0] + ("e" in repr(x[0])),
    lambda x: x[0] + f"{x[0]}".endswith("999"),
)
def test_text_cannot_decide_the_value(func):
    with pytest.raises(Untraceable, match="text made of the variables"):
        trace(func, *box(1))


def test_the_time_may_be_printed():
    def func(x):
        start = time.perf_counter()
        print(f"{datetime.datetime.now():%H:%M} {1e3 * (time.perf_counter() - start):.1f} ms")
        print(time.strftime("%H"), datetime.datetime.now().isoformat(), x)
        return x[0]

    assert len(trace(func, *box(1)).notes) == 1


@each(
    lambda x: x[0] + 0 * time.time(),
    lambda x: x[0] if time.time() > 0 else 0.0,
    lambda x: x[0] + isinstance(time.time(), float),
    lambda x: x[0] + np.random.default_rng(int(time.time())).random(),
)
def test_the_time_cannot_decide_the_value(func):
    with pytest.raises(Untraceable, match=r"time\.time, unless"):
        trace(func, *box(1))
