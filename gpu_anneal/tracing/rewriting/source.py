"""Finding the syntax tree of a function, and compiling a changed tree in its place."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType
from typing import Any

Definition = ast.FunctionDef | ast.Lambda

# Instructions that depend on the code around a function, which is not compiled with it.
_INCIDENTAL = ("PUSH_NULL", "EXTENDED_ARG", "NOP")
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)


def definition_of(code: CodeType) -> Definition | None:
    """A fresh syntax tree of `code`, or None if its source is missing or has been edited."""
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    for candidate in _definitions(text).get(code.co_firstlineno, []):
        try:
            if _fingerprint(compile_like(code, candidate)) == _fingerprint(code):
                return copy.deepcopy(candidate)
        except SyntaxError:
            continue
    return None


@lru_cache(maxsize=16)
def _definitions(text: str) -> dict[int, list[Definition]]:
    """The functions and lambdas in a source file, by their first line."""
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return {}
    by_line = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, Definition):
            by_line[min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))].append(
                node
            )
    return by_line


def compile_like(code: CodeType, definition: Definition, extra: Iterable[str] = ()) -> CodeType:
    """Compile a definition with the name and free variables of `code`, and `extra` ones."""
    module = ast.parse(f"def scope({', '.join((*code.co_freevars, *extra))}): pass")
    inner: Any = copy.copy(definition)
    if isinstance(inner, ast.FunctionDef):
        # Under its own name, it would hide the global that a recursive call means.
        inner.name = "<function>"
    else:
        inner = ast.copy_location(ast.Expr(inner), inner)
    module.body[0].body = [inner]  # type: ignore[attr-defined]
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    # Decorators and default values are compiled first.
    for _ in range(2):
        compiled = [item for item in compiled.co_consts if isinstance(item, CodeType)][-1]
    return compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)


def _fingerprint(code: CodeType) -> list[Any]:
    """A summary of bytecode that is equal for two compilations of the same source."""
    marks: list[Any] = [code.co_varnames]
    for step in dis.get_instructions(code):
        if isinstance(step.argval, CodeType):
            marks.append(_fingerprint(step.argval))
        elif step.opname not in _INCIDENTAL:
            name = step.opname.replace("LOAD_METHOD", "LOAD_ATTR")
            # Columns tell which block a statement is in.
            where = step.positions if name.startswith(("STORE", "LOAD_FAST")) else None
            marks.append((name, None if step.opcode in _JUMPS else repr(step.argval), where))
    return marks


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """A code object, and those of all functions and comprehensions inside it."""
    yield code
    for item in code.co_consts:
        if isinstance(item, CodeType):
            yield from nested_code(item)
