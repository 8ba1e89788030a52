"""The parser of formulas, which makes a function of `x` from NumPy ufuncs and never runs text."""

import ast
import keyword
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

CONSTANTS = {"pi": np.pi, "e": np.e}
FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.absolute,
    "min": np.minimum,
    "max": np.maximum,
    "ln": np.log,
    **{
        name: getattr(np, name)
        for name in (
            *("sqrt", "cbrt", "exp", "expm1", "log", "log2", "log10", "log1p", "hypot"),
            *("sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "sign"),
            *("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh"),
        )
    },
}
OPERATORS: dict[type[ast.AST], np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.remainder,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}

# An error quotes so many letters of a formula.
_MOST_QUOTED = 60

# A step applies a ufunc to earlier values: first the variables, then the numbers, then results.
Step = tuple[np.ufunc, tuple[int, ...]]


def parse_formula(text: str, names: Sequence[str]) -> Callable[[Any], Any]:
    """Return `f(x)`, in which `x[i]` stands for `names[i]`, or raise `ValueError`."""
    nodes = list(_operands_first(_syntax_tree(text)))
    variables = _variable_positions(names)

    positions: dict[ast.expr, int] = {}
    numbers: list[float] = []
    for node in nodes:
        if isinstance(node, ast.Name) and node.id in variables:
            positions[node] = variables[node.id]
        elif isinstance(node, ast.Name | ast.Constant):
            positions[node] = len(names) + len(numbers)
            numbers.append(_number(node, names))

    steps: list[Step] = []
    for node in nodes:
        if node not in positions:
            ufunc, operands = _operation(node)
            positions[node] = len(names) + len(numbers) + len(steps)
            steps.append((ufunc, tuple(positions[operand] for operand in operands)))
    return _evaluator(len(names), tuple(numbers), tuple(steps), positions[nodes[-1]])


def formula_names(text: str) -> list[str]:
    """Return the names of the values in a formula, in order of appearance, constants included."""
    names = [node for node in _operands_first(_syntax_tree(text)) if isinstance(node, ast.Name)]
    return list(dict.fromkeys(node.id for node in sorted(names, key=lambda node: node.col_offset)))


def _evaluator(
    dimension: int, numbers: tuple[float, ...], steps: tuple[Step, ...], answer: int
) -> Callable[[Any], Any]:
    def formula(x: Any) -> Any:
        values = [x[position] for position in range(dimension)] + list(numbers)
        for ufunc, operands in steps:
            values.append(ufunc(*[values[position] for position in operands]))
        return values[answer]

    return formula


def _syntax_tree(text: str) -> ast.expr:
    if "#" in text:
        raise ValueError("A formula cannot contain '#'")
    # As Python's own operator, ^ would bind more loosely than +.
    source = " ".join(text.replace("^", "**").split())
    try:
        return ast.parse(source, mode="eval").body
    except SyntaxError as error:
        raise ValueError(
            f"Cannot read the formula {_shortened(text)!r}: {error.msg}. "
            "Write it like 2*x^2 + sin(y)"
        ) from None
    except (RecursionError, MemoryError):
        raise ValueError("The formula is too long or too deep: use a Python file") from None


def _operands_first(root: ast.expr) -> Iterator[ast.expr]:
    """The nodes of a syntax tree, operands before their operation.

    It uses no recursion, since a long sum is a deep tree.
    """
    nodes = [root]
    for node in nodes:
        if not isinstance(node, ast.Name | ast.Constant):
            nodes.extend(_operation(node)[1])
    return reversed(nodes)


def _operation(node: ast.expr) -> tuple[np.ufunc, list[ast.expr]]:
    """The ufunc and operands of a syntax node. Unsupported syntax raises `ValueError`."""
    match node:
        case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
            return OPERATORS[type(operator)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
            return OPERATORS[type(sign)], [operand]
        case ast.Call(ast.Name(name), arguments, []):
            if name not in FUNCTIONS:
                raise ValueError(
                    f"Unknown function {name!r} in the formula: use {', '.join(sorted(FUNCTIONS))}"
                )
            ufunc = FUNCTIONS[name]
            if len(arguments) != ufunc.nin:
                raise ValueError(f"{name} takes {ufunc.nin} argument(s), not {len(arguments)}")
            return ufunc, arguments
    raise ValueError(
        "A formula holds only numbers, variables, + - * / % ^ and calls such as sin(x); "
        f"this one also holds Python's {type(node).__name__}"
    )


def _number(node: ast.Name | ast.Constant, names: Sequence[str]) -> float:
    if isinstance(node, ast.Name):
        if node.id not in CONSTANTS:
            known = ", ".join([*names, *CONSTANTS])
            raise ValueError(f"Unknown name {node.id!r} in the formula: it knows {known}")
        return CONSTANTS[node.id]
    if type(node.value) not in (int, float):
        raise ValueError(f"{_shortened(repr(node.value))} in the formula is not a real number")
    # Through text, so that a huge integer becomes infinity as a huge float does.
    return float(str(node.value))


def _variable_positions(names: Sequence[str]) -> dict[str, int]:
    for name in names:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise ValueError(f"A formula cannot have a variable named {name!r}: rename it")
    # Python's parser normalises names, so that the micro sign, for one, becomes the letter mu.
    positions = {unicodedata.normalize("NFKC", name): index for index, name in enumerate(names)}
    if len(positions) < len(names):
        raise ValueError(f"Two of the variables {list(names)} have the same name")
    return positions


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_QUOTED else text[: _MOST_QUOTED - len("...")] + "..."
