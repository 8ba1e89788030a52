"""Loops whose length depends on the variables, and errors that a `try` catches many times."""

import copy
import math
from types import SimpleNamespace

import numpy as np
import pytest

from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.tracing import Untraceable, trace
from gpu_anneal.tracing.control_flow import open_loops
from tests.tracing.support import assert_faithful, box, each, graph_size


def halves(x):
    v, steps = 9 * x[0], 0
    while v > x[1]:
        v /= 2
        steps += 1
    return v + steps * steps


def returns_from_inside(x):
    def root(a):
        guess = a
        while True:
            better = (guess + a / guess) / 2
            if abs(better - guess) < 1e-13:
                return better
            guess = better

    return root(x[0]) + root(x[1])


def returns_from_the_objective(x):
    total = 0
    while True:
        total += x[0]
        if total > 7:
            return total * x[1]
        if total > 9 * x[1]:
            break
    return -total


def breaks_and_continues(x):
    k, total = 0, 0.0
    while k < 40 and total < 9:
        k += 1
        if k % 3 == 0:
            continue
        total += x[0] * k / 5
        if total > 8 * x[1]:
            break
    return total + k


def changes_memory(x):
    cells, pair, holder = np.zeros(3), [x[0], 0.0], SimpleNamespace(count=0)
    while cells.sum() < 9:
        scratch = np.zeros(3)
        scratch[1:] = cells[:-1]
        cells += 0.3 * scratch
        cells[0] += pair[0]
        pair[1] += x[1]
        if holder.count > 1:
            cells[2] *= 1.1
        holder.count += 1
    return [*cells, pair[1], holder.count]


def sets_a_flag(x):
    done, a, b = False, 0, 1
    while not done:
        a, b = b, a + b * x[0]
        if b > 30:
            done = True
    return a


def never_enters(x):
    v = x[0]
    while v > 1.2:
        last = v
        v = v - x[1] / 4
    return v if x[0] <= 1.2 else last


def nests(x):
    total = 0.0
    for i in range(1, int(3 * x[0]) + 1):
        v = x[1] * i
        while v < 9:
            v *= 1.5
        for j in range(int(2 * x[1]), 0, -1):
            total += v * j
    return total


def raises_inside(x):
    v = 3 * x[0]
    while v > 0.2:
        v = math.log(v - x[1] / 2)
    return v


def indexes_by_its_counter(x):
    levels, k = np.arange(20.0) ** 1.5, 0
    while levels[k] < 9 * x[0]:
        k += 1
    return levels[k] * x[1]


def grows_a_short_list(x):
    values = [x[0]]
    while len(values) < 6 and values[-1] < 4:
        values.append(values[-1] + x[1])
    return sum(values)


def ends_by_count(x):
    k, terms = 0, []
    while True:
        k += 1
        terms.append(x[0] ** k)
        if k == 3:
            return sum(terms) if x[1] > 1 else 0.0


@each(
    halves,
    returns_from_inside,
    returns_from_the_objective,
    breaks_and_continues,
    changes_memory,
    sets_a_flag,
    never_enters,
    nests,
    raises_inside,
    indexes_by_its_counter,
    grows_a_short_list,
    ends_by_count,
)
def test_a_loop_on_values_is_traced_without_verification(func, monkeypatch):
    monkeypatch.setattr("gpu_anneal.tracing.verification.Verifier.verify", lambda *_: None)
    monkeypatch.setattr("gpu_anneal.backends.Evaluator.is_compiled", False)
    assert graph_size(assert_faithful(func, *box(2, 0.5, 2.0)).value) < 900


def test_aliases_that_change_in_place_are_refused():
    def swaps(x):
        old, new = np.zeros(2), x.copy()
        kept = old
        while new[0] < 9:
            old[:] = new + x[1]
            old, new = new, old
        return kept[0]

    with pytest.raises(Untraceable):
        trace(swaps, *box(2, 0.5, 2.0))


def test_a_loop_that_grows_a_list_is_refused_by_name():
    def grows(x):
        values = [x[0]]
        while values[-1] < 9:
            values.append(1.3 * values[-1])
        return values[-1]

    with pytest.raises(Untraceable, match=r"this loop.*fixed shape"):
        trace(grows, *box(1, 0.5, 2.0))


def counts_to(x):
    total = 0.0
    while total < x[0]:
        total += 1.0
    return total


def test_a_loop_that_passes_its_limit_has_no_value(monkeypatch):
    monkeypatch.setattr(open_loops, "MOST_ITERATIONS", 50)
    traced = trace(counts_to, *box(1, 0.0, 100.0), sign=1)
    (found,) = evaluate([traced.value], {traced.point: np.array([[39.5, 70.0]])})
    np.testing.assert_equal(found, [40, np.nan])


def test_a_limit_that_every_point_passes_is_raised(monkeypatch):
    monkeypatch.setattr(open_loops, "MOST_ITERATIONS", 50)
    assert_faithful(counts_to, *box(1, 100.0, 200.0), slopes=False)


LEVELS = np.linspace(0, 1, 200)


def penalises_any_error(x):
    try:
        terms = [math.sqrt(x[0] - level) for level in LEVELS]
        if x[1] > 1.5:
            return -1.0
        return sum(terms) + math.log(x[1] - 0.7)
    except ValueError as error:
        print(error)
        return 1e3 * x[1]


def keeps_what_it_had(x):
    total = 0.0
    try:
        for level in LEVELS[::20]:
            total += math.sqrt(x[0] - level)
    except ValueError:
        return total
    return -total


def reads_an_alias(x):
    state = alias = [0.0]
    try:
        root = math.sqrt(x[0] - 1)
        state[0] = 5.0
    except ValueError:
        return alias[0]
    return root


def changes_its_callers_state(x):
    state = [0.0]

    def attempt():
        try:
            root = math.sqrt(x[0] - 1)
            state[0] = 5.0
        except ValueError:
            return 1.0
        return root

    return attempt() + state[0]


def refined(value, progress):
    progress.stage = 1.0
    return value * value


def helper_sets_an_attribute(x):
    progress = SimpleNamespace(stage=0.0)
    try:
        return refined(math.sqrt(x[0] - 1), progress)
    except ValueError:
        return 10 - progress.stage


def helper_assigns_a_nonlocal(x):
    done = 0

    def term(level):
        nonlocal done
        done += 1
        return math.sqrt(x[0] - level)

    try:
        return sum(map(term, (0.7, 1.0, 1.3)))
    except ValueError:
        return 10 - done


def helper_fills_an_array(x):
    def filled(out):
        out[0] = x[1]
        return 1.0

    def attempt(out):
        try:
            return math.sqrt(x[0] - 1) + filled(out)
        except ValueError:
            return 3.0

    shared = 2 * x
    return np.sum(shared * attempt(shared))


def logged(value, rows):
    rows[0].append(value)
    return value


def helper_appends(x):
    rows = [[1.0]]
    try:
        return logged(math.sqrt(x[0] - 1), rows)
    except ValueError:
        return np.size(rows)


def handler_calls_a_closure(x):
    def so_far():
        return stage

    stage = 1.0
    try:
        root = math.sqrt(x[0] - 1)
        stage = 2.0
        root += math.sqrt(x[1] - 1)
        stage = 1.0
    except ValueError:
        return so_far()
    return root


def meets_the_first_handler(x):
    try:
        try:
            return math.sqrt(x[0] - 0.6) + math.exp(700 * x[1]) * 0 + math.sqrt(x[0] - 1.5)
        except ValueError:
            return -1.0
    except OverflowError:
        return -2.0


def goes_on_after_any_error(x):
    def terms():
        out = np.zeros(len(LEVELS))
        for k, level in enumerate(LEVELS):
            out[k] = math.sqrt(x[0] - level)
        return out

    try:
        total = terms().sum()
    except ValueError:
        total = 1e3
    return total * x[1]


def appends_a_result_or_a_penalty(x):
    roots = []
    for level in (0.7, 1.3):
        try:
            roots.append(math.sqrt(x[0] - level))
        except ValueError:
            roots.append(9.0)
    return roots[-1] * len(roots)


def extends_by_a_result(x):
    roots = [1.0]
    try:
        roots += [math.sqrt(x[0] - 1)]
    except ValueError:
        return len(roots)
    return roots[-1]


def reads_through_a_view(x):
    found = {"first": 1.0}
    values, get = found.values(), found.get
    try:
        found["second"] = math.sqrt(x[0] - 1)
    except ValueError:
        return len(values) + get("second", 3.0)
    return x[1]


class Roots:
    def __init__(self):
        self.found = [1.0]

    def __len__(self):
        return len(self.found)


def copies_an_object(x):
    roots = Roots()
    try:
        roots.found.append(math.sqrt(x[0] - 1))
    except ValueError:
        return len(copy.deepcopy(roots).found)
    return x[1]


def takes_the_length_of_an_object(x):
    roots = Roots()
    try:
        roots.found.append(math.sqrt(x[0] - 1))
    except ValueError:
        return len(roots)
    return x[1]


def root_or_penalty(value, weights):
    try:
        root = math.sqrt(value - 1)
        weights[0] = 5.0
    except ValueError:
        return 3.0
    return root


def has_read_an_operand(x):
    weights = np.ones(2)
    return np.sum(weights * root_or_penalty(x[0], weights))


def has_read_an_argument(x):
    return (lambda weights: np.dot(weights, [root_or_penalty(x[0], weights)]))([1.0])


def changes_later_items(x):
    levels, total = [1.0, 0.7], 0.0

    def attempt(level):
        try:
            root = math.sqrt(x[0] - level)
            levels[1] = 0.1
        except ValueError:
            return 3.0
        return root

    for level in levels:
        total += level
        if level == 1.0:
            total += attempt(level)
    return total


def changes_later_items_itself(x):
    levels, total = [1.0, 0.7], 0.0
    for level in levels:
        total += level
        if level == 1.0:
            try:
                math.sqrt(x[0] - level)
                levels[1] = 0.1
            except ValueError:
                pass
    return total


class Model:
    """More possible errors than there may be paths, with an object that does not change."""

    def __init__(self):
        self.levels, self.penalties = np.linspace(0.6, 0.9, 100), [1e3]

    def total(self, x):
        roots = []
        try:
            for level in self.levels:
                roots.append(math.sqrt(x[0] - level))
        except ValueError:
            return self.penalties[0]
        return sum(roots)


def calls_a_method(x):
    model, weights = Model(), [2.0, 3.0]
    return sum(weight * model.total(x) for weight in weights)


@each(
    calls_a_method,
    copies_an_object,
    takes_the_length_of_an_object,
    has_read_an_operand,
    has_read_an_argument,
    changes_later_items,
    changes_later_items_itself,
    appends_a_result_or_a_penalty,
    extends_by_a_result,
    reads_through_a_view,
    penalises_any_error,
    keeps_what_it_had,
    reads_an_alias,
    changes_its_callers_state,
    helper_sets_an_attribute,
    helper_assigns_a_nonlocal,
    helper_fills_an_array,
    helper_appends,
    handler_calls_a_closure,
    meets_the_first_handler,
    goes_on_after_any_error,
)
def test_a_try_around_many_errors(func):
    assert_faithful(func, *box(2, 0.5, 2.0))
