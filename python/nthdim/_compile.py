"""The decorator `compile`. The plans are made and run in Rust; here are Python's own objects."""

import copy
import dis
import functools
import operator
import types
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

import numpy as np

if TYPE_CHECKING:
    from ._array import Array
    from ._graph import _Trace
else:
    from ._native import Array, _Trace

P = ParamSpec("P")
R = TypeVar("R")

_ARRAYS = (Array, np.ndarray, np.generic)
_CONTAINERS = (tuple, list, dict, deque)
_KEPT_SIGNATURES = 64
_MOST_SEARCHED = 100_000
# Methods that code calls without naming them.
_IMPLIED_METHODS = "__getitem__", "__getattr__", "__iter__"
# With these, code reaches attributes that it does not name.
_REFLECTION = frozenset(["getattr", "vars", "__dict__", "attrgetter"])

# How to get from one object to another, and the object that was found there at tracing.
_Link = tuple[Callable[[], object], object]


def _outline(tree: object, arrays: list[Any]) -> Hashable:
    """Moves the arrays of nested tuples, lists and dicts to `arrays`, and describes the rest."""
    if isinstance(tree, _ARRAYS):
        arrays.append(tree)
        return tree.dtype, tree.shape, tree.device
    if isinstance(tree, (tuple, list)):
        return type(tree), *[_outline(item, arrays) for item in tree]
    if isinstance(tree, dict):
        return type(tree), *[(key, _outline(item, arrays)) for key, item in tree.items()]
    # 0.0 equals -0.0, and NaN does not equal itself.
    return type(tree), repr(tree) if isinstance(tree, (float, complex, slice)) else tree


def _refill(tree: Any, arrays: Iterator[Any]) -> Any:
    """`tree` with its arrays replaced, in the order in which `_outline` finds them."""
    if isinstance(tree, _ARRAYS):
        return next(arrays)
    if isinstance(tree, (tuple, list)):
        items = [_refill(item, arrays) for item in tree]
        return getattr(tree, "_make", type(tree))(items)
    if isinstance(tree, dict):
        refilled = copy.copy(tree)
        for key, item in tree.items():
            refilled[key] = _refill(item, arrays)
        return refilled
    return tree


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)


@functools.lru_cache(1024)
def _global_names(code: types.CodeType) -> frozenset[str]:
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname in loads)
    return own.union(*[_global_names(x) for x in code.co_consts if isinstance(x, types.CodeType)])


def _is_library(name: object) -> bool:
    return str(name).partition(".")[0] in ("builtins", "nthdim", "numpy")


def _is_opaque(node: object) -> bool:
    if isinstance(node, types.ModuleType):
        return _is_library(node.__name__)
    if isinstance(node, types.FunctionType):
        return _is_library(node.__module__)
    return isinstance(node, _ARRAYS)


def _ways_on(node: Any, names: frozenset[str]) -> Iterator[Callable[[], object]]:
    """Getters for the objects that code which mentions `names` can reach through `node`."""
    item, attribute = operator.getitem, getattr
    if isinstance(node, types.FunctionType):
        for cell in node.__closure__ or ():
            yield functools.partial(attribute, cell, "cell_contents")
        for name in node.__globals__.keys() & _global_names(node.__code__):
            yield functools.partial(item, node.__globals__, name)
        for name in "__defaults__", "__kwdefaults__":
            yield functools.partial(attribute, node, name)
    elif isinstance(node, _CONTAINERS):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield functools.partial(item, node, key)
    elif isinstance(node, types.MethodType):
        yield from (lambda: node.__func__, lambda: node.__self__)
    elif isinstance(node, functools.partial):
        yield from (lambda: node.func, lambda: node.args, lambda: node.keywords)
    elif isinstance(node, (staticmethod, classmethod)):
        yield lambda: node.__func__
    elif isinstance(node, property):
        yield lambda: node.fget
    else:
        own = vars(node) if hasattr(node, "__dict__") else {}
        followed = own.keys() & names
        for method in (getattr(type(node), name, None) for name in _IMPLIED_METHODS):
            if isinstance(method, types.FunctionType):
                followed |= own.keys() & method.__code__.co_names
        if names & _REFLECTION and not isinstance(node, (type, types.ModuleType)):
            followed |= {name for name, value in own.items() if isinstance(value, _ARRAYS)}
        for name in followed:
            yield functools.partial(item, own, name)
        for name in names.intersection(getattr(type(node), "__slots__", ())):
            yield functools.partial(attribute, node, name)
        bases = node.__bases__ if isinstance(node, type) else (type(node),)
        for base in bases:
            if not _is_library(base.__module__):
                yield functools.partial(lambda base: base, base)


def _captured(roots: list[object]) -> tuple[list[Any], list[_Link]]:
    """The arrays that can be reached from `roots`, and every link on the ways to them."""
    names = {"__call__", "__wrapped__"}
    while True:
        known = frozenset(names)
        found, sources = list(roots), {id(root): list[tuple[int, _Link]]() for root in roots}
        for node in found:
            if _is_opaque(node):
                continue
            if isinstance(node, types.FunctionType):
                names.update(_names(node.__code__))
            for get in _ways_on(node, known):
                try:
                    target = get()
                except (AttributeError, ValueError):
                    continue
                if isinstance(target, (int, float, str, bytes, types.NoneType)):
                    continue
                if id(target) not in sources and len(found) < _MOST_SEARCHED:
                    found.append(target)
                sources.setdefault(id(target), []).append((id(node), (get, target)))
        if names == known:
            break
    arrays = [node for node in found if isinstance(node, (Array, np.ndarray))]
    links, pending = [], [id(array) for array in arrays]
    for reached in pending:
        for source, link in sources.pop(reached, ()):
            links.append(link)
            pending.append(source)
    return arrays, links


def _measured(measure: Callable[[Any], object], objects: list[Any]) -> list[_Link]:
    return [(functools.partial(measure, x), measure(x)) for x in objects]


@dataclass
class _Traced:
    trace: _Trace
    results: Any
    links: list[_Link]
    # As links, but compared by value: the lengths of containers, and the editions of arrays.
    measures: list[_Link]

    def run(self, arrays: list[Any]) -> list[Array] | None:
        """The resulting arrays, or None if a captured array has been replaced since tracing."""
        try:
            replaced = any(get() is not target for get, target in self.links)
            replaced = replaced or any(get() != value for get, value in self.measures)
        except (AttributeError, LookupError, ValueError):
            replaced = True
        return None if replaced else self.trace.run(arrays)


class compile(Generic[P, R]):
    """Decorates a function so that it is traced once for each signature, fused and reused.

    Its results equal the eager ones bit for bit. Arrays, whether arguments (also inside tuples,
    lists and dicts) or captured, are read anew on each call. Other arguments are part of the
    signature, and other captured values are fixed at tracing.
    """

    def __init__(self, function: Callable[P, R], /) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._traces: dict[Hashable, _Traced] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        arrays: list[Any] = []
        signature = _outline((args, kwargs) if kwargs else args, arrays), not kwargs
        if _Trace.is_nested(arrays):
            return self._function(*args, **kwargs)
        try:
            traced = self._traces.get(signature)
        except TypeError as error:
            raise TypeError(f"compile: an argument is no array and has {error}") from None
        if traced is None or (results := traced.run(arrays)) is None:
            traced = self._trace(args, kwargs, arrays)
            if (results := traced.run(arrays)) is None:
                raise ValueError("compile: the function changes an array that it captures")
            self._traces[signature] = traced
            for oldest in list(self._traces)[:-_KEPT_SIGNATURES]:
                self._traces.pop(oldest, None)
        refilled: R = _refill(traced.results, iter(results))
        return refilled

    def explain(self, *args: P.args, **kwargs: P.kwargs) -> str:
        """The plan for these arguments, as `nthdim.explain` gives it."""
        arrays: list[Any] = []
        _outline((args, kwargs), arrays)
        return self._trace(args, kwargs, arrays).trace.explain()

    def _trace(self, args: Any, kwargs: Any, arrays: list[Any]) -> _Traced:
        results = None

        def call(stand_ins: tuple[Array, ...]) -> list[Any]:
            nonlocal results
            traced_args, traced_kwargs = _refill((args, kwargs), iter(stand_ins))
            results = self._function(*traced_args, **traced_kwargs)
            outputs: list[Any] = []
            _outline(results, outputs)
            return outputs

        others = _refill((args, kwargs), iter([None] * len(arrays)))
        captured, links = _captured([self._function, others])
        outside = [x for x in captured if isinstance(x, Array) and x.strides is None]
        measures = _measured(_Trace.edition, outside)
        trace = _Trace(call, arrays, captured)
        # Only now, since the function may itself add to a log or a cache.
        measures += _measured(len, [x for _, x in links if isinstance(x, _CONTAINERS)])
        return _Traced(trace, results, links, measures)
