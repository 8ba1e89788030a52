"""The stand-in classes, and the registry of rules to which their operators dispatch."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from gpu_anneal.graph.node import Node, Shape, apply, where
from gpu_anneal.graph.operations import Kind, Op
from gpu_anneal.tracing.context import Site
from gpu_anneal.tracing.errors import USE_CALLBACK
from gpu_anneal.tracing.recording import ALWAYS, current, refuse

from .memory import Buffer, Placement, is_vector

BOOL, INT = np.dtype(bool), np.dtype(np.int64)
FLOAT, COMPLEX = np.dtype(np.float64), np.dtype(np.complex128)

# The rule that replaces each function when an argument is symbolic. The package `rules` fills it.
RULES: dict[Any, Callable[..., Any]] = {}
# Rules that apply to any arguments, as a generator or an `ExternalFloat` needs them too.
UNCONDITIONAL_RULES: dict[Any, Callable[..., Any]] = {}

NEEDS_A_NUMBER = "code that needs an actual number, such as a compiled routine"
# This function leaves a product to its other operand only if NumPy takes that for a plain object.
_SPARSE_PRODUCT = "scipy.sparse", "_matmul_dispatch"

_METHODS = {
    name: getattr(np, name)
    for name in (
        *("all", "any", "argmax", "argmin", "argsort", "clip", "conj", "conjugate", "copy"),
        *("cumprod", "cumsum", "diagonal", "dot", "max", "mean", "min", "prod", "ravel"),
        *("repeat", "round", "squeeze", "std", "sum", "swapaxes", "take", "trace", "var"),
    )
}


def rule(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator that registers the rule for calls of `functions` on stand-ins."""

    def register(implementation: Callable[..., Any]) -> Callable[..., Any]:
        RULES.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def apply_rule(function: Any, *operands: Any, **options: Any) -> Any:
    """Call the rule of a function, or refuse if it has none."""
    if function not in RULES:
        refuse(describe_call(function))
    return RULES[function](*operands, **options)


def module_of(function: Any) -> str:
    """The name of the module that defines a function, or the class of a method's object."""
    owner = getattr(function, "__self__", None)
    if owner is None or isinstance(owner, ModuleType):
        return getattr(function, "__module__", None) or type(function).__module__
    return (owner if isinstance(owner, type) else type(owner)).__module__


def name_of(function: Any) -> str:
    """A function's name for messages, such as `scipy.stats.norm.pdf`."""
    public = [part for part in module_of(function).split(".") if not part.startswith("_")]
    owner = getattr(function, "__self__", None)
    if isinstance(distribution := getattr(owner, "name", None), str):
        public.append(distribution)
    return ".".join([*public, getattr(function, "__name__", type(function).__name__)])


def describe_call(function: Any) -> str:
    """The cause, for a refusal, when a function without a rule is called on stand-ins."""
    return f"{name_of(function)} of values that depend on the variables"


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The methods for a binary operator and for its reflected form."""
    return (
        lambda self, other: self.operate(ufunc, self, other),
        lambda self, other: self.operate(ufunc, other, self),
    )


def _refusal(what: str, remedy: str | None = None) -> Callable[..., NoReturn]:
    """A method that refuses whenever it is called."""
    return lambda *_, **__: refuse(what, remedy)


class Symbolic:
    """The base class of all values that depend on the variables.

    It passes Python's operators and NumPy's dispatch protocols on to the rules.
    """

    __slots__ = ()
    # Makes pandas leave mixed arithmetic to us.
    __pandas_priority__ = 5000

    def operate(self, ufunc: np.ufunc, *operands: Any) -> Any:
        """Apply the Python operator that corresponds to `ufunc`."""
        return RULES[Symbolic.operate](ufunc, *operands)

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(np.power)
    __and__, __rand__ = _operators(np.bitwise_and)
    __or__, __ror__ = _operators(np.bitwise_or)
    __xor__, __rxor__ = _operators(np.bitwise_xor)
    __lt__, __le__ = _operators(np.less)[0], _operators(np.less_equal)[0]
    __gt__, __ge__ = _operators(np.greater)[0], _operators(np.greater_equal)[0]
    __eq__, __ne__ = _operators(np.equal)[0], _operators(np.not_equal)[0]

    def __neg__(self) -> Any:
        return self.operate(np.negative, self)

    def __pos__(self) -> Any:
        return self.operate(np.positive, self)

    def __abs__(self) -> Any:
        return self.operate(np.absolute, self)

    def __invert__(self) -> Any:
        return self.operate(np.invert, self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __matmul__(self, other: Any) -> Any:
        return RULES[np.matmul](self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return RULES[np.matmul](other, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        return RULES[np.ufunc](ufunc, method, *operands, **options)

    def __array_function__(self, function: Any, types: Any, operands: Any, options: Any) -> Any:
        return apply_rule(function, *operands, **options)

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return partial(_METHODS[name], self)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            refuse(f"the array attribute .{name}")
        raise AttributeError(f"a traced value has no attribute {name!r}")

    def __array__(self, *_: Any, **__: Any) -> np.ndarray:
        caller = sys._getframe(1)
        if (caller.f_globals.get("__package__"), caller.f_code.co_name) != _SPARSE_PRODUCT:
            refuse(NEEDS_A_NUMBER)
        return np.array(None)

    __float__ = __complex__ = _refusal(NEEDS_A_NUMBER)
    __index__ = __int__ = _refusal(
        "a count or a position that depends on the variables",
        "keep shapes and loop lengths fixed, and mask with np.where",
    )
    __hash__ = _refusal("a cache or a table keyed by the variables", "remove the cache")
    __repr__ = __str__ = __format__ = __reduce_ex__ = _refusal("printing or saving", USE_CALLBACK)


class StandIn(Symbolic):
    """A number that depends on the variables, and the base class of arrays that do.

    `dtype` is bool, int64, float64 or complex128. Integers are held in nodes of floats.
    """

    __slots__ = (
        *("_parts", "dtype", "shape", "labels", "narrow_type"),
        *("is_python", "python_where", "int_site", "bool_site", "narrow_site"),
    )

    def __init__(self, parts: tuple[Node, ...], dtype: np.dtype):
        self._parts = parts
        self.dtype = dtype
        self.shape: Shape = parts[0].shape
        # The index, if this stands for a pandas column.
        self.labels: Any = None
        # NumPy's own type, such as float32 or uint8, if that is not `dtype`.
        self.narrow_type: np.dtype | None = None
        # Whether this stands for a Python number, whose arithmetic raises where NumPy's does not.
        self.is_python = False
        # If it is a Python number in only some arms of a branch, the condition under which it is.
        self.python_where: Node | None = None
        # The branch that decides whether this float is an integer, as in `max(0, v)`.
        self.int_site: Site = None
        # The branch that decides whether this number is a boolean, as in `v > 0 and w`.
        self.bool_site: Site = None
        # The branch that decides whether this number has its `narrow_type`.
        self.narrow_site: Site = None

    @property
    def parts(self) -> tuple[Node, ...]:
        """The nodes of the value: one, or the real and imaginary parts of a complex value."""
        return self._parts

    @property
    def node(self) -> Node:
        """The value as one node of floats. A complex value is refused."""
        if self.dtype is COMPLEX:
            refuse("this operation on complex numbers", "take their real part or modulus first")
        (node,) = self.parts
        return where(node, 1.0, 0.0) if node.kind is Kind.BOOL else node

    @property
    def python_condition(self) -> Node | None:
        """The condition under which this is a Python number, or None if it never is."""
        return ALWAYS if self.is_python else self.python_where

    @property
    def truth(self) -> Node:
        """The value as a boolean node, which is true where it is not zero."""
        if self.dtype is BOOL:
            return self.parts[0]
        first, last = (apply(Op.NOT_EQUAL, self.parts[k], 0.0) for k in (0, -1))
        return first if first is last else first | last

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    real = property(lambda self: np.real(self))
    imag = property(lambda self: np.imag(self))
    T = property(lambda self: np.transpose(self))
    mT = property(lambda self: np.swapaxes(self, -1, -2))

    def __bool__(self) -> bool:
        return current().decide(RULES[bool](self).truth)

    def __round__(self, digits: int | None = None) -> Any:
        return RULES[round](self, digits)

    def __copy__(self, memo: Any = None) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        cast = RULES[np.array](self, dtype, copy=copy or None)
        cast.labels = self.labels
        return cast

    def reshape(self, *shape: Any, order: Any = "C") -> Any:
        return RULES[np.reshape](self, shape[0] if len(shape) == 1 else shape, order=order)

    def transpose(self, *axes: Any) -> Any:
        return RULES[np.transpose](self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: Any = "C") -> Any:
        return self.ravel(order).copy()

    def item(self) -> Any:
        return as_python_number(self.reshape(()))

    def tolist(self) -> Any:
        return self.item()


def _in_place(ufunc: np.ufunc) -> Callable[..., Any]:
    """The method for an augmented assignment, such as `+=`."""
    return lambda self, other: RULES[np.ufunc](ufunc, "__call__", self, other, out=(self,))


class Mutable(Symbolic):
    """A symbolic value that augmented assignment changes in place."""

    __slots__ = ()

    __iadd__, __isub__ = _in_place(np.add), _in_place(np.subtract)
    __imul__, __itruediv__ = _in_place(np.multiply), _in_place(np.divide)
    __ifloordiv__, __imod__ = _in_place(np.floor_divide), _in_place(np.remainder)
    __ipow__, __imatmul__ = _in_place(np.power), _in_place(np.matmul)
    __iand__, __ior__ = _in_place(np.bitwise_and), _in_place(np.bitwise_or)
    __ixor__ = _in_place(np.bitwise_xor)


class Array(StandIn, Mutable):
    """An array that depends on the variables.

    It starts as immutable nodes, and moves them into buffers when it is first viewed or assigned
    to.
    """

    __slots__ = ("_buffers", "_guard", "_order_is_known", "layout")

    def __init__(self, parts: tuple[Node, ...], dtype: np.dtype):
        super().__init__(parts, dtype)
        self._buffers: tuple[Buffer, ...] = ()
        recording = current()
        self._guard = recording.guard
        # NumPy lays out a result like its operands, which stand-ins do not follow.
        self._order_is_known = not recording.may_have_other_orders or is_vector(self.shape)

    @classmethod
    def viewing(
        cls,
        buffers: tuple[Buffer, ...],
        layout: Placement,
        dtype: np.dtype,
        narrow_type: np.dtype | None = None,
    ) -> Array:
        """Create an array that shares existing memory, as a NumPy view does.

        `buffers` is that memory: one buffer for a real array, or two for the real and imaginary
        parts of a complex one. `layout` is the shape, offset and strides of the view's elements in
        each buffer. `narrow_type` is NumPy's own type, such as float32, if that is not `dtype`.
        """
        view = cls.__new__(cls)
        view._buffers, view.layout, view.dtype, view.shape = buffers, layout, dtype, layout.shape
        view.labels, view.narrow_type = None, narrow_type
        view.is_python, view.python_where = False, None
        view.int_site, view.bool_site, view.narrow_site = buffers[0].int_site, None, None
        if layout.is_permuted():
            current().may_have_other_orders = True
        return view

    def memory(self) -> tuple[tuple[Buffer, ...], Placement]:
        """The buffers, one for each of `parts`, and where this array's elements lie in them."""
        if not self._buffers:
            self._buffers = tuple(
                Buffer(part, self._guard, self.int_site, self._order_is_known)
                for part in self._parts
            )
            self.layout = Placement.whole(self.shape)
        return self._buffers, self.layout

    @property
    def parts(self) -> tuple[Node, ...]:
        if not self._buffers:
            return self._parts
        return tuple(buffer.read(self.layout) for buffer in self._buffers)

    @property
    def flat(self) -> Any:
        buffers, layout = self.memory()
        flat = layout.rearranged(lambda elements: elements.reshape(-1), buffers[0].size)
        if flat is None:
            refuse(".flat of an array that is not contiguous", "use .ravel()")
        return _FlatIterator.viewing(buffers, flat, self.dtype, self.narrow_type)

    def tolist(self) -> Any:
        return [row.tolist() for row in self] if self.shape else self.item()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (RULES[Array.__iter__](self, k) for k in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        return RULES[Array.__getitem__](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        RULES[Array.__setitem__](self, key, value)

    def __getattr__(self, name: str) -> Any:
        if self.labels is not None and not name.startswith("_"):
            return RULES[Array.__getattr__](self, name)
        return super().__getattr__(name)

    def fill(self, value: Any) -> None:
        self[...] = value

    def sort(self, axis: int = -1) -> None:
        self[...] = RULES[np.sort](self, axis)


class _FlatIterator(Array):
    """`array.flat`. Assignments reach the array, but a slice of it is a copy."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key).copy()


def narrow_or_none(dtype: np.dtype) -> np.dtype | None:
    """`dtype`, unless it is one of the four types that stand-ins have."""
    return None if dtype in (BOOL, INT, FLOAT, COMPLEX) else dtype


def require_known_booleans(values: Sequence[StandIn]) -> None:
    """Make sure that it is known whether all of these values are booleans.

    After a merged branch a value may be a boolean in one arm only, as in `v > 0 and w`. If the
    answer depends on that, the trace restarts with the branch forked.
    """
    if all(value.dtype is BOOL or value.bool_site is not None for value in values):
        for value in values:
            current().require_fork(value.bool_site)


def wrap(*parts: Node, dtype: np.dtype = FLOAT) -> Any:
    """Return a new stand-in for one node, or for the real and imaginary nodes of a complex value.

    It counts towards the limit on operations, and logs the nodes so that loops can be rolled.
    """
    recording = current()
    recording.count_step()
    recording.context.created.extend(parts)
    if len(parts) == 2:
        dtype = COMPLEX
    elif parts[0].kind is Kind.BOOL:
        dtype = BOOL
    return (Array if parts[0].shape else StandIn)(parts, dtype)


def as_python_number(number: StandIn) -> StandIn:
    """The same number, marked as one of Python's rather than one of NumPy's."""
    marked = StandIn(number.parts, number.dtype)
    marked.is_python = True
    return marked


def common_int_site(values: Sequence[StandIn]) -> Site:
    """Return the merged branch that decides whether all these values are integers.

    It is None if the answer is the same in every arm.
    """
    site = None
    for value in values:
        if value.dtype.kind in "fc" and (site := value.int_site) is None:
            return None
    return site
