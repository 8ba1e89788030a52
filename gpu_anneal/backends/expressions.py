"""Spells scalar operations in C or CUDA.

In C, a value that varies from chain to chain is a GCC vector with one chain in each element.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpu_anneal.graph.node import Node, in_order, symbol
from gpu_anneal.graph.operations import OPERATIONS, Kind

from .functions import Functions
from .layout import Layout

_SCALAR_TYPES = {Kind.REAL: "real", Kind.INT: "int", Kind.BOOL: "int", Kind.WORD: "unsigned"}
_VECTOR_TYPES = {Kind.REAL: "vreal", Kind.INT: "vint", Kind.BOOL: "vint", Kind.WORD: "vword"}

# Not in the C library: the dialects' preludes define these, with a `v_` in front for vectors.
_HELPERS = {"larger", "smaller", "int_to_word", "word_to_real", "low_product", "high_product"}
_SCALAR_HELPERS = {*_HELPERS, "int_to_real", "real_to_int", "maximum", "minimum"}
_SCALAR_HELPERS |= {"rough_log", "sin_turns", "cos_turns"}
_VECTOR_HELPERS = {*_HELPERS, "fma", "sqrt", "fabs", "copysign", "rint", "floor"}


class Value(NamedTuple):
    """A C expression that can be used as an operand as it stands."""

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

    def widened(self) -> Value:
        if self.vector:
            return self
        # In a vector, true has all bits set.
        scalar = f"-{self.text}" if self.kind is Kind.BOOL else self.text
        return Value(f"splat({_VECTOR_TYPES[self.kind]}, {scalar})", self.kind, True)


class Expressions:
    """Writes the statements that define values, and the functions that those call."""

    def __init__(self, layout: Layout):
        self.layout = layout
        self.definitions: dict[str, str] = {}
        self._functions = Functions(layout)
        self._suffix = "f" if layout.real == np.float32 else ""

    def literal(self, node: Node) -> Value:
        if node.kind is not Kind.REAL:
            text = f"{node.arg:#x}u" if node.kind is Kind.WORD else str(int(node.arg))
        else:
            with np.errstate(over="ignore"):
                number = self.layout.real.type(node.arg)
            finite = f"{number!s}{self._suffix}"
            text = finite if math.isfinite(number) else str(number).upper() + "_VALUE"
        return Value(f"({text})" if text.startswith("-") else text, node.kind)

    def define(self, name: str, node: Node, operands: Sequence[Value]) -> tuple[Value, str]:
        """The statement that gives `name` the value of an operation."""
        result = Value(name, node.kind, any(operand.vector for operand in operands))
        if node.op == "bitwise":
            prefix = "v_" * result.vector
            words = [f"{prefix}bits({o.text})" for o in _alike(operands)]
            text: str | None = f"{prefix}from_bits({node.arg.format(*words)})"
        else:
            text = self.operation(node.op, operands)
        if text is not None:
            return result, f"const {result.type} {name} = {text};"
        call = self._library_call(OPERATIONS[node.op].c, [o.element for o in operands])
        return result, f"{result.type} {name}; EACH {result.element} = {call};"

    def operation(self, op: str, operands: Sequence[Value]) -> str | None:
        """The expression for an operation, or `None` if it must go element by element."""
        spelling, vector = OPERATIONS[op].c, any(operand.vector for operand in operands)
        if op == "where" and not operands[0].vector:
            return "{} ? {} : {}".format(operands[0].text, *(o.text for o in _alike(operands[1:])))
        texts = [operand.text for operand in _alike(operands)]
        if "{" in spelling:
            return spelling.format(*texts)
        if op == "where":
            return f"v_where({_VECTOR_TYPES[operands[1].kind]}, {', '.join(texts)})"
        if (vector or self.layout.cuda) and self._has_formula(spelling):
            return f"inline_{spelling}({', '.join(texts)})"
        if not vector:
            return self._library_call(spelling, texts)
        return f"v_{spelling}({', '.join(texts)})" if spelling in _VECTOR_HELPERS else None

    def _library_call(self, function: str, arguments: Sequence[str]) -> str:
        suffix = "" if function in _SCALAR_HELPERS else self._suffix
        return f"{function}{suffix}({', '.join(arguments)})"

    def _has_formula(self, function: str) -> bool:
        if function not in self.definitions and (build := self._functions.formula(function)):
            parameters = inspect.signature(build).parameters.values()
            inputs = [symbol() for each in parameters if each.default is each.empty]
            formula = build(*inputs)
            self.definitions[function] = self._function(
                function, inputs, formula.value, formula.valid
            )
        return function in self.definitions

    def _function(self, name: str, inputs: list[Node], value: Node, valid: Node | None) -> str:
        vector = not self.layout.cuda
        values = {node: Value(f"x{k}", Kind.REAL, vector) for k, node in enumerate(inputs)}
        lines: list[str] = []
        for node in in_order([value] if valid is None else [value, valid], values.__contains__):
            if node.op == "constant":
                values[node] = self.literal(node)
            else:
                operands = [values[source] for source in node.sources]
                values[node], line = self.define(f"t{len(lines)}", node, operands)
                lines.append(line)
        real, result = values[value].type, values[value].text
        names = [values[node].text for node in inputs]
        parameters = ", ".join(f"{real} {text}" for text in names)
        fallback = ""
        if valid is not None:
            good = values[valid]
            call = self._library_call(name, [values[node].element for node in inputs])
            mend = f"EACH if (!good[k]) y[k] = {call};" if vector else f"y = {call};"
            head = f"RARE {real} library_{name}({real} y, {good.type} good, {parameters})"
            fallback = f"{head} {{ {mend} return y; }}\n"
            some_bad = f"v_any(~{good.text})" if vector else f"!{good.text}"
            mended = f"library_{name}({', '.join([result, good.text, *names])})"
            lines.append(f"if (UNLIKELY({some_bad})) return {mended};")
        body = "".join(f"  {line}\n" for line in (*lines, f"return {result};"))
        return f"{fallback}INLINE {real} inline_{name}({parameters}) {{\n{body}}}\n"


def _alike(operands: Sequence[Value]) -> Sequence[Value]:
    """The operands, all as vectors if any is one."""
    return [o.widened() for o in operands] if any(o.vector for o in operands) else operands
