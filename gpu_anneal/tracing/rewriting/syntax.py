"""Rewriting a function's syntax tree, so that constructs which cannot be overloaded call `hooks`.

For example,

    def f(x):
        if x[0] < 0:
            return 0
        y = math.sqrt(x[0])
        return y

becomes

    def f(x):
        with hooks.FunctionRegion(lambda: (y,)) as call:
            for arm in hooks.arms(hooks.Items(x)[0] < 0, call, site):
                with arm as taken:
                    if taken:
                        call.leave(0)
            y = hooks.traced_callable(math.sqrt)(hooks.Items(x)[0])
            call.leave(y)
        return call.result

In addition, each name that is read passes through `hooks.resolve`. Lines keep their numbers.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

from .source import Definition, compile_like, definition_of

# No user's variable can have these names.
HOOKS = "_hooks·"
_CALL, _ARM, _TAKEN, _LEFT = ".call", ".arm", ".taken", ".left"
_FIELD, _PASS = ".field", ".pass"

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.Await)
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
}


def rewritten_code(code: CodeType) -> CodeType | None:
    """`code` with calls to the hooks in the free variable `HOOKS`, or None without source."""
    # Code objects from different files can be equal.
    return _cached_rewrite(code, code.co_filename)


@lru_cache(maxsize=1024)
def _cached_rewrite(code: CodeType, filename: str) -> CodeType | None:
    if (definition := definition_of(code)) is None:
        return None
    changed = ast.fix_missing_locations(_Rewriter(filename).visit(definition))
    return compile_like(code, changed, [HOOKS])


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _method(owner: str, name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(_name(owner), name, ast.Load()), list(arguments), [])


def _hook(name: str, *arguments: ast.expr) -> ast.Call:
    return _method(HOOKS, name, *arguments)


def _deferred(body: ast.expr, *parameters: str) -> ast.Lambda:
    """A lambda that evaluates `body` when it is called."""
    arguments = [ast.arg(name) for name in parameters]
    return ast.Lambda(ast.arguments([], arguments, None, [], [], None, []), body)


def _with(context: ast.expr, name: str | None, body: list[ast.stmt]) -> ast.With:
    return ast.With([ast.withitem(context, ast.Name(name, ast.Store()) if name else None)], body)


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """The syntax nodes under `node`, without the insides of nested functions and classes."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _own_nodes(child)


def _fields(text: ast.JoinedStr) -> Iterator[ast.FormattedValue]:
    """The fields of an f-string, with those in its format specifications."""
    for part in text.values:
        if isinstance(part, ast.FormattedValue):
            yield part
            if isinstance(part.format_spec, ast.JoinedStr):
                yield from _fields(part.format_spec)


def _can_defer(node: ast.AST) -> bool:
    """Whether an expression means the same inside a lambda."""
    return not any(isinstance(n, (ast.NamedExpr, *_SUSPENDING)) for n in ast.walk(node))


def _bound_names(node: ast.AST) -> set[str]:
    """The variables that are assigned under `node`."""
    names = set()
    for inner in _own_nodes(node):
        if isinstance(inner, ast.Name) and not isinstance(inner.ctx, ast.Load):
            names.add(inner.id)
        elif isinstance(inner, ast.alias):
            names.add(inner.asname or inner.name.partition(".")[0])
        elif isinstance(name := getattr(inner, "name", None), str):
            names.add(name)
    return names


@dataclass
class _Scope:
    """What the rewriter knows about the function that it is in."""

    # False where regions would not nest: in generators, and around `finally`.
    has_regions: bool = False
    # The variables that are declared `global` or `nonlocal`.
    shared_names: set[str] = field(default_factory=set)
    open_loops: int = 0


class _Rewriter(ast.NodeTransformer):
    """The transformer that inserts the calls to hooks."""

    def __init__(self, filename: str):
        self.filename = filename
        self.scope = _Scope()

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.ClassDef | ast.AsyncFunctionDef | ast.pattern):
            return node
        simple = isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign)
        assigns_outer = simple and not self.scope.shared_names.isdisjoint(_bound_names(node))
        changed = super().visit(node)
        items = changed if isinstance(changed, list) else [changed]
        if assigns_outer:
            changed = items = [ast.Expr(_hook("before_outer_assignment")), *items]
        for item in items:
            ast.copy_location(item, node)
        return changed

    def _block(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        return self.generic_visit(ast.Module(statements, [])).body  # type: ignore[attr-defined]

    def _site(self, node: ast.expr | ast.stmt) -> ast.Constant:
        """A constant that identifies a branch by its place in the source."""
        return ast.Constant(
            f"{self.filename}:{node.lineno}:{node.col_offset}:{node.end_col_offset}"
        )

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Definition:
        inside = list(_own_nodes(node))
        declared = (n.names for n in inside if isinstance(n, ast.Global | ast.Nonlocal))
        nests = not any(isinstance(n, _SUSPENDING) or getattr(n, "finalbody", []) for n in inside)
        outer, self.scope = self.scope, _Scope(nests, set().union(*declared))
        names = sorted(_bound_names(node) - self.scope.shared_names)
        node.body = self._block(node.body)
        if nests:
            variables = _deferred(ast.Tuple([_name(name) for name in names], ast.Load()))
            result = ast.Return(ast.Attribute(_name(_CALL), "result", ast.Load()))
            node.body = [_with(_hook("FunctionRegion", variables), _CALL, node.body), result]
        self.scope = outer
        return node

    def visit_Return(self, node: ast.Return) -> ast.AST:
        if not self.scope.has_regions:
            return self.generic_visit(node)
        return ast.Expr(_method(_CALL, "leave", self.visit(node.value or ast.Constant(None))))

    def visit_If(self, node: ast.If) -> ast.AST:
        self.generic_visit(node)
        if not self.scope.has_regions:
            return node
        arms = _hook("arms", node.test, _name(_CALL), self._site(node))
        arm = _with(_name(_ARM), _TAKEN, [ast.If(_name(_TAKEN), node.body, node.orelse)])
        return ast.For(ast.Name(_ARM, ast.Store()), arms, [arm], [])

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        if not self.scope.has_regions:
            return self.generic_visit(node)
        self.scope.open_loops += 1
        loop, iteration = self._loop_names()
        body, node.body = self._block(node.body), []
        self.scope.open_loops -= 1
        otherwise, node.orelse = node.orelse, []
        self.generic_visit(node)
        node.body = [_with(_method(loop, "iteration"), iteration, body)]
        settings = _name(loop), self._site(node), ast.Constant(bool(otherwise))
        if isinstance(node, ast.For):
            node.iter = _hook("loop_items", node.iter, *settings)
        else:
            ends = ast.UnaryOp(ast.Not(), _method(_PASS, "holds", node.test))
            test = ast.copy_location(ast.If(ends, [ast.Break()], []), node.test)
            passes = _hook("WhileLoop", *settings, ast.Constant(type(node.test) is ast.Constant))
            target = ast.Name(_PASS, ast.Store())
            node = ast.copy_location(ast.For(target, passes, [test, *node.body], []), node)
        return _with(_hook("LoopRegion", _name(_CALL)), loop, [node, *self._block(otherwise)])

    visit_While = visit_For

    def _loop_names(self) -> tuple[str, str]:
        """The hidden variables for the regions of the innermost loop and of its iteration."""
        return f".loop{self.scope.open_loops}", f".iteration{self.scope.open_loops}"

    def visit_Break(self, node: ast.Break | ast.Continue) -> ast.AST:
        loop, iteration = self._loop_names()
        target = iteration if isinstance(node, ast.Continue) else loop
        return ast.Expr(_method(target, "jump")) if self.scope.has_regions else node

    visit_Continue = visit_Break

    def visit_Try(self, node: ast.Try) -> ast.AST:
        self.generic_visit(node)
        if node.handlers:
            kinds = [handler.type or _name("BaseException") for handler in node.handlers]
            function = _name(_CALL) if self.scope.has_regions else ast.Constant(None)
            node.body = [
                _with(_hook("try_body", function, self._site(node), *kinds), None, node.body)
            ]
            signal = ast.Attribute(_name(HOOKS), "TraceSignal", ast.Load())
            node.handlers.insert(0, ast.ExceptHandler(signal, None, [ast.Raise()]))
        return node

    def visit_Match(self, node: ast.Match) -> ast.AST:
        self.generic_visit(node)
        patterns = (part for case in node.cases for part in ast.walk(case.pattern))
        if any(isinstance(part, ast.MatchSingleton | ast.MatchClass) for part in patterns):
            node.subject = _hook("match_subject", node.subject)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name):
            return node
        name = node.target.id
        return [
            ast.Assign([ast.Name(name, ast.Store())], _hook("before_update", _name(name))),
            node,
        ]

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return _hook("resolve", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            return _hook("attribute", owner, ast.Constant(node.attr))
        return ast.Attribute(_hook("Target", owner), node.attr, node.ctx)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        owner = _hook(
            "Items" if isinstance(node.ctx, ast.Load) else "Target", self.visit(node.value)
        )
        return ast.Subscript(owner, self.visit(node.slice), node.ctx)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(args=[ast.GeneratorExp() | ast.ListComp() as items], keywords=[]) if (
                getattr(node.func, "id", getattr(node.func, "attr", "")) == "sum"
                and items.generators[-1].ifs
                and _can_defer(items)
            ):
                return self._filtered_sum(node.func, items)
        self.generic_visit(node)
        node.func = _hook("traced_callable", node.func)
        return node

    def _filtered_sum(self, function: ast.expr, items: ast.GeneratorExp | ast.ListComp) -> ast.AST:
        """Rewrite `sum(term for ... if test)` so that it adds zeros instead of forking."""
        tests, items.generators[-1].ifs = items.generators[-1].ifs, []
        test = (
            ast.copy_location(ast.BoolOp(ast.And(), tests), items) if len(tests) > 1 else tests[0]
        )
        pair = ast.Tuple([self.visit(test), _deferred(self.visit(items.elt))], ast.Load())
        pairs = ast.GeneratorExp(pair, [self.visit(clause) for clause in items.generators])
        return _hook("filtered_sum", self.visit(function), pairs, self._site(items))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        has_literal = ast.Constant in (type(node.left), type(node.right))
        formats = isinstance(node.op, ast.Mod) and isinstance(node.left, ast.Constant)
        if type(node.op) not in _OPERATORS or (has_literal and not formats):
            return node
        return _hook("arithmetic", ast.Constant(_OPERATORS[type(node.op)]), node.left, node.right)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        """Rewrite `f"{a}"` as `formatted(lambda a: f"{a}", a)`."""
        fields = list(_fields(node))
        values = [self.visit(each.value) for each in fields]
        names = [f"{_FIELD}{k}" for k in range(len(fields))]
        for each, name in zip(fields, names, strict=True):
            each.value = _name(name)
        return _hook("formatted", _deferred(node, *names), *values)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        return _hook("logical_not", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        if not _can_defer(node):
            return node
        arms = _deferred(node.body), _deferred(node.orelse)
        return _hook("conditional", node.test, *arms, self._site(node))

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        self.generic_visit(node)
        if not _can_defer(node):
            return node
        hook, result = (
            "short_circuit_and" if isinstance(node.op, ast.And) else "short_circuit_or",
            node.values[-1],
        )
        for value in reversed(node.values[:-1]):
            result = _hook(hook, value, _deferred(result), self._site(node))
        return result

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant(bool())]):
                node.left = _hook("identity_operand", node.left)
            case ast.Compare(ops=[ast.Is() | ast.IsNot()], comparators=[ast.Constant()]):
                pass
            case ast.Compare(ops=[ast.Is() | ast.IsNot() as op], comparators=[right]):
                same = _hook("is_same", node.left, right)
                return same if isinstance(op, ast.Is) else ast.UnaryOp(ast.Not(), same)
        if len(node.ops) == 1 or not _can_defer(node):
            return node
        # `a < b < c` becomes `(lambda a, b: a < b and b < c)(a, b)`, which computes `b` once.
        names = [f"{_LEFT}{k}" for k in range(len(node.ops))]
        result: ast.expr = ast.Compare(_name(names[-1]), node.ops[-1:], node.comparators[-1:])
        for k in reversed(range(len(names) - 1)):
            test = ast.Compare(_name(names[k]), [node.ops[k]], [_name(names[k + 1])])
            joined = _hook("short_circuit_and", test, _deferred(result), self._site(node))
            result = ast.Call(_deferred(joined, names[k + 1]), [node.comparators[k]], [])
        return ast.Call(_deferred(result, names[0]), [node.left], [])

    def visit_List(self, node: ast.List | ast.ListComp | ast.Dict | ast.DictComp) -> ast.AST:
        self.generic_visit(node)
        is_target = isinstance(node, ast.List) and not isinstance(node.ctx, ast.Load)
        return node if is_target else _hook("note_container", node)

    visit_ListComp = visit_Dict = visit_DictComp = visit_List
