"""The verifier and the interpreter reject what a compiled kernel would leave undefined."""

import numpy as np
import pytest

from gpu_anneal.backends import Backend, Launch, Layout, Population, render
from gpu_anneal.graph.interpreter import evaluate
from gpu_anneal.graph.node import apply, constant, data, make, ramp, reduce, rows, symbol, where
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.graph.program import CHAIN, STEP, Program, Variable
from gpu_anneal.graph.shapes import concatenate, scatter
from gpu_anneal.graph.verifier import InvalidProgram

LAYOUT = Layout(cuda=False, real=np.dtype(float))
X = Variable("x", (6,))
TABLE = data(np.arange(6.0))


def whole(a):
    return apply(Op.REAL_TO_INT, a)


@pytest.mark.parametrize(
    ("build", "good", "bad", "message"),
    [
        (lambda a: rows(TABLE, whole(a)), 0.0, -1.0, "index -1 is out of range"),
        (lambda a: rows(TABLE, whole(a)), 5.0, 6.0, "index 6 is out of range"),
        (lambda a: scatter((6,), [(whole(a), a)]), 5.0, -1.0, "index -1 is out of range"),
        (lambda a: where(a < 0, 0.0, rows(TABLE, whole(a))), 1.0, -1.0, "out of range"),
        (lambda a: whole(a) % 4, 0.0, -1.0, r"residue needs .* but got \[-1, 4\]"),
        (lambda a: whole(a) // 4, 0.0, -1.0, "quotient needs"),
        (lambda a: constant(4, Kind.INT) // whole(a), 1.0, 0.0, "divisor > 0"),
        (whole, -(2.0**31), np.nan, "fits in 32 bits"),
        (whole, 2.0**31 - 1, 2.0**31, "fits in 32 bits"),
    ],
)
def test_one_bad_operand_in_a_batch_is_rejected(build, good, bad, message):
    a = symbol()
    evaluate([build(a)], {a: np.array([good, good])})
    with pytest.raises(InvalidProgram, match=message):
        evaluate([build(a)], {a: np.array([good, bad])})


def interpret(program, step):
    population = Population([X], LAYOUT, np, 1, path_shape=(3, 1))
    (kernel,) = Backend(LAYOUT, compiled=False).kernels([program], [X])
    kernel.run(population, Launch(np.zeros((1, 3), np.int32), step, step + 1))


@pytest.mark.parametrize(
    "record",
    [
        lambda program: program.assign(X, 1.0, row=STEP),
        lambda program: program.log(STEP, constant(1.0)),
        # Chain 0 does not take the branch, but a SIMD kernel loads for it all the same.
        lambda program: program.assign(X, rows(TABLE, CHAIN + STEP)),
    ],
)
def test_rows_and_masked_loads_must_be_in_range(record):
    program = Program()
    with program.when(CHAIN > 0):
        record(program)
    interpret(program, 0)
    for step in (-1, 6):
        with pytest.raises(InvalidProgram, match="out of range"):
            interpret(program, step)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (make(Op.ADD, Kind.REAL, (6,), (TABLE,)), "number of operands must be 2"),
        (make(Op.ADD, Kind.REAL, (6,), (TABLE, data([1.0, 2.0]))), "shape of the result"),
        (make(Op.ADD, Kind.REAL, (6,), (TABLE, STEP)), "all be real or all int"),
        (make(Op.LESS, Kind.REAL, (6,), (TABLE, TABLE)), "must be bool"),
        (apply(Op.SIN, STEP), "all be real"),
        (TABLE % 2.0, "all be int"),
        (where(TABLE, 1.0, 0.0), "condition must be bool"),
        (reduce(Op.LOGICAL_OR, TABLE), "does not reduce real"),
        (make(Op.GATHER, Kind.REAL, (3,), (TABLE, ramp((3,), 4))), "4 to 6 are out of range"),
        (make(Op.GATHER, Kind.REAL, (6,), (TABLE, TABLE)), "positions must be int"),
        (scatter((6,), [(ramp((2,)), TABLE)]), r"must be real\[2\]"),
        (concatenate([TABLE, STEP]), "kind of the whole"),
        (symbol(), "must be substituted"),
    ],
)
def test_malformed_nodes_are_neither_interpreted_nor_rendered(node, message):
    program = Program()
    program.local(node)
    with pytest.raises(InvalidProgram, match=message):
        interpret(program, 0)
    with pytest.raises(InvalidProgram, match=message):
        render(program, [X], LAYOUT)


def test_a_branch_needs_one_truth_value():
    program = Program()
    with program.when(TABLE > 0.0):
        program.assign(X, 1.0)
    with pytest.raises(InvalidProgram, match=r"When: .* must be bool\[\]"):
        render(program, [X], LAYOUT)
