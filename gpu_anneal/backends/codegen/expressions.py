"""The C and CUDA code for scalar operations.

In C, a value that differs between chains is a GCC vector with one chain in each element.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gpu_anneal.backends.layout import Layout
from gpu_anneal.graph.node import Node, in_order, symbol
from gpu_anneal.graph.operations import FUNCTIONS, OPERATIONS, Kind, Op

from .functions import Formula, Formulas

_SCALAR_TYPES = {Kind.REAL: "real", Kind.INT: "int", Kind.BOOL: "int", Kind.WORD: "unsigned"}
_VECTOR_TYPES = {Kind.REAL: "vreal", Kind.INT: "vint", Kind.BOOL: "vint", Kind.WORD: "vword"}

# Operations that the templates in `dialects.py` define as macros: for scalars, and for vectors.
_MACROS = {Op.LARGER, Op.SMALLER, Op.INT_TO_WORD, Op.WORD_TO_REAL, Op.LOW_PRODUCT, Op.HIGH_PRODUCT}
_MACROS |= {Op.INT_TO_REAL, Op.REAL_TO_INT}
_SCALAR_MACROS = _MACROS | {Op.MAXIMUM, Op.MINIMUM}
_SCALAR_MACROS |= {Op.ROUGH_LOG, Op.SIN_TURNS, Op.COS_TURNS}
_VECTOR_MACROS = _MACROS | {Op.FMA, Op.SQRT, Op.ABSOLUTE, Op.COPYSIGN, Op.RINT, Op.FLOOR}


class Value(NamedTuple):
    """A C operand: a name or a literal, with its kind, and whether it is a vector."""

    text: str
    kind: Kind
    vector: bool = False

    @property
    def type(self) -> str:
        return (_VECTOR_TYPES if self.vector else _SCALAR_TYPES)[self.kind]

    @property
    def element(self) -> str:
        """The value for chain `k` of the block."""
        return f"{self.text}[k]" if self.vector else self.text

    def as_vector(self) -> Value:
        """The value as a vector, repeated for every chain if it is a scalar."""
        if self.vector:
            return self
        # In a vector, true has all bits set.
        scalar = f"-{self.text}" if self.kind is Kind.BOOL else self.text
        return Value(f"splat({_VECTOR_TYPES[self.kind]}, {scalar})", self.kind, True)


class ExpressionWriter:
    """Writes the statements that define values, and collects the functions that those call.

    If `compact`, mathematical functions are called rather than inlined.
    """

    def __init__(self, layout: Layout, compact: bool):
        self.layout = layout
        self.compact = compact
        self.definitions: dict[str, str] = {}
        self._formulas = Formulas(layout)
        self._suffix = "f" if layout.real == np.float32 else ""

    def literal(self, node: Node) -> Value:
        """The C literal for a constant."""
        if node.kind is not Kind.REAL:
            text = f"{node.arg:#x}u" if node.kind is Kind.WORD else str(int(node.arg))
        else:
            with np.errstate(over="ignore"):
                number = self.layout.real.type(node.arg)
            finite = f"{number!s}{self._suffix}"
            text = finite if math.isfinite(number) else str(number).upper() + "_VALUE"
        return Value(f"({text})" if text.startswith("-") else text, node.kind)

    def define(self, name: str, node: Node, operands: Sequence[Value]) -> tuple[Value, str]:
        """The value of an operation on operands, and the statement that defines it as `name`."""
        result = Value(name, node.kind, any(operand.vector for operand in operands))
        op = node.arg if node.op is Op.LIBRARY_CALL else node.op
        if op is Op.BITWISE:
            prefix = "v_" if result.vector else ""
            words = [f"{prefix}bits({operand.text})" for operand in _alike(operands)]
            text = f"{prefix}from_bits({node.arg.format(*words)})"
        elif node.op is Op.LIBRARY_CALL or self.lacks_vector_form(op, operands):
            text = self._library_call(op, [operand.element for operand in operands])
            if result.vector:
                return result, f"{result.type} {name}; EACH {result.element} = {text};"
        else:
            text = self.operation(op, operands)
        return result, f"const {result.type} {name} = {text};"

    def lacks_vector_form(self, op: Op, operands: Sequence[Value]) -> bool:
        """Whether an operation on vectors must be computed one element at a time."""
        built_in = op is Op.WHERE or op in _VECTOR_MACROS or _is_operator(op)
        return any(o.vector for o in operands) and not built_in and op not in self._formulas.by_op

    def operation(self, op: Op, operands: Sequence[Value]) -> str:
        """The C expression for an operation, which must have a vector form if it needs one."""
        spelling, vector = OPERATIONS[op].c, any(operand.vector for operand in operands)
        if op is Op.WHERE and not operands[0].vector:
            return "{} ? {} : {}".format(operands[0].text, *(o.text for o in _alike(operands[1:])))
        texts = [operand.text for operand in _alike(operands)]
        if op is Op.WHERE:
            return f"v_where({_VECTOR_TYPES[operands[1].kind]}, {', '.join(texts)})"
        if op in self._formulas.by_op:
            if vector or self.layout.cuda:
                return f"{self._function_for(op)}({', '.join(texts)})"
            if op in self._formulas.more_exact_than_libm:
                return self.operation(op, [operand.as_vector() for operand in operands]) + "[0]"
        if self.compact and self.layout.cuda and op in FUNCTIONS:
            return f"{self._wrapper_for(op)}({', '.join(texts)})"
        if vector and not _is_operator(op):
            return f"v_{spelling}({', '.join(texts)})"
        return self._library_call(op, texts)

    def _library_call(self, op: Op, arguments: Sequence[str]) -> str:
        """The platform's own expression for an operation."""
        if _is_operator(op):
            return OPERATIONS[op].c.format(*arguments)
        suffix = "" if op in _SCALAR_MACROS else self._suffix
        return f"{OPERATIONS[op].c}{suffix}({', '.join(arguments)})"

    def _wrapper_for(self, op: Op) -> str:
        """The name of a function around a library call, which NVRTC would otherwise inline."""
        name, inputs = f"call_{op}", [f"x{k}" for k in range(OPERATIONS[op].arity)]
        head = f"NOINLINE real {name}({', '.join(f'real {text}' for text in inputs)})"
        self.definitions[name] = f"{head} {{ return {self._library_call(op, inputs)}; }}\n"
        return name

    def _function_for(self, op: Op) -> str:
        """The name of the function that computes the formula for an operation."""
        name = f"formula_{op}"
        if name not in self.definitions:
            inputs = [symbol() for _ in range(OPERATIONS[op].arity)]
            self.definitions[name] = self._function(op, inputs, self._formulas.by_op[op](*inputs))
        return name

    def _function(self, op: Op, inputs: list[Node], formula: Formula) -> str:
        """The definition of a formula's function, after that of its slow path if it has one."""
        vector = not self.layout.cuda
        arguments = {node: Value(f"x{k}", Kind.REAL, vector) for k, node in enumerate(inputs)}
        real, names = arguments[inputs[0]].type, [value.text for value in arguments.values()]
        parameters = ", ".join(f"{real} {name}" for name in names)
        roots = [formula.value] if formula.valid is None else [formula.value, formula.valid]
        values, lines = self._straight_line(roots, arguments)
        result, slow_path = values[formula.value].text, ""
        if formula.valid is not None:
            valid = values[formula.valid]
            if formula.otherwise is None:
                slow_lines: list[str] = []
                slow = self._library_call(op, [value.element for value in arguments.values()])
            else:
                slow_values, slow_lines = self._straight_line([formula.otherwise], arguments)
                slow = slow_values[formula.otherwise].element
            slow_lines.append(f"EACH if (!valid[k]) y[k] = {slow};" if vector else f"y = {slow};")
            head = f"RARE {real} slow_{op}({real} y, {valid.type} valid, {parameters})"
            slow_path = _definition(head, slow_lines, "y")
            invalid = f"v_any(~{valid.text})" if vector else f"!{valid.text}"
            call = f"slow_{op}({', '.join([result, valid.text, *names])})"
            lines.append(f"if (UNLIKELY({invalid})) return {call};")
        qualifier = "NOINLINE" if self.compact and op in FUNCTIONS else "INLINE"
        head = f"{qualifier} {real} formula_{op}({parameters})"
        return slow_path + _definition(head, lines, result)

    def _straight_line(
        self, roots: Sequence[Node], arguments: Mapping[Node, Value]
    ) -> tuple[dict[Node, Value], list[str]]:
        """The values and the statements of a scalar graph."""
        values = dict(arguments)
        lines: list[str] = []
        for node in in_order(roots, arguments.__contains__):
            if node.op is Op.CONSTANT:
                values[node] = self.literal(node)
            else:
                operands = [values[source] for source in node.sources]
                values[node], line = self.define(f"t{len(lines)}", node, operands)
                lines.append(line)
        return values, lines


def _definition(head: str, lines: Sequence[str], result: str) -> str:
    body = "".join(f"  {line}\n" for line in (*lines, f"return {result};"))
    return f"{head} {{\n{body}}}\n"


def _is_operator(op: Op) -> bool:
    """Whether C has an operator for this, which works on vectors too."""
    return not OPERATIONS[op].c.isidentifier()


def _alike(operands: Sequence[Value]) -> Sequence[Value]:
    """The operands, all as vectors if any is one."""
    return [o.as_vector() for o in operands] if any(o.vector for o in operands) else operands
