"""Where each item of an object lands: in the program's memory, or in new memory."""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from . import _span
from ._arrays import TORCH, Library, dense_span, dtype_name, library_of
from ._errors import InvalidError
from ._span import Span
from ._tree import MAX_DEPTH, PLAIN, Item, Kind, where

_Path = tuple[object, ...]


def inspect(into: Any, path: _Path = ()) -> set[int]:
    """Raises if nothing could ever land in into. It returns the GPUs that into is on."""
    if len(path) > MAX_DEPTH:
        raise InvalidError(f"into is nested more than {MAX_DEPTH} deep, or contains itself")
    if isinstance(into, dict | list | tuple):
        pairs = into.items() if isinstance(into, dict) else enumerate(into)
        return set().union(*(inspect(each, (*path, key)) for key, each in pairs))
    if _is_replaced(into, path):
        return set()
    library = library_of(into)
    try:
        span = library.span(library.plain(into)) if library else _span.of_buffer(into)
    except (TypeError, InvalidError) as error:
        raise type(error)(f"cannot receive into{where(path)}: {error}") from None
    if span.read_only:
        raise InvalidError(f"into{where(path)} is a read-only {type(into).__name__}; give writable memory")
    steps = library.strides(into) if library and span.size else ()
    if 0 in steps and any(n > 1 and not step for n, step in zip(into.shape, steps, strict=True)):
        raise InvalidError(f"into{where(path)} is expanded, so its elements share memory; give a copy of it")
    return set() if span.gpu is None else {span.gpu}


def _is_replaced(into: object, path: _Path) -> bool:
    """Reports whether into only holds a place, as the step count of a checkpoint does."""
    is_scalar = type(into).__module__ == "numpy" and library_of(into) is None
    return into is None or bool(path) and (type(into) in (*PLAIN, bytes) or is_scalar)


class Landing:
    """The plan for one object. It is made without allocating or changing anything, and raises if into does not fit."""

    def __init__(self, tree: Any, into: Any) -> None:
        self._tree, self._into = tree, into
        self._targets: list[tuple[Item, Any]] = []  # with None for new memory
        self._values: dict[int, Any] = {}  # by the id of their item
        self._scatters: list[Callable[[], None]] = []
        self._match(tree, into, ())
        self.new_bytes = sum(item.size for item, target in self._targets if target is None)

    def _match(self, node: Any, into: Any, path: _Path) -> None:
        def misfit(why: str) -> InvalidError:
            return InvalidError(f"into{where(path)} {why}. The object is kept for the next recv")

        if _is_replaced(into, path):
            into = None
        if isinstance(node, Item) and not isinstance(into, dict | list | tuple):
            self._targets.append((node, None if into is None else _fit(node, into, not path, misfit)))
        elif isinstance(node, dict) and isinstance(into, dict | None):
            if into is not None and (odd := node.keys() ^ into.keys()):
                key = odd.pop()
                raise misfit(f"{'lacks' if key in node else 'has'} the key {key!r:.100}, unlike what was sent")
            for key, each in node.items():
                self._match(each, None if into is None else into[key], (*path, key))
            self._match(getattr(node, "_metadata", None), None, path)
        elif isinstance(node, list | tuple) and isinstance(into, list | tuple | None):
            if into is not None and len(into) != len(node):
                raise misfit(f"has {len(into)} elements, and {len(node)} were sent")
            for i, each in enumerate(node):
                self._match(each, None if into is None else into[i], (*path, i))
        elif into is not None:
            sent = node if isinstance(node, Item) else f"a {type(node).__name__}"
            raise misfit(f"is a {type(into).__name__}, and the peer sent {sent}")

    def allocate(self) -> list[tuple[Item, Span]]:
        """Returns the memory that each item's bytes must fill."""
        return [(item, self._new(item) if to is None else self._given(item, to)) for item, to in self._targets]

    def _new(self, item: Item) -> Span:
        value: Any
        if library := item.kind.library:
            dense = library.empty([item.shape[axis] for axis in item.order], item.dtype, item.on_gpu)
            undo = sorted(range(len(item.order)), key=item.order.__getitem__)
            value, span = dense if undo == sorted(undo) else library.permute(dense, undo), library.span(dense)
        elif item.kind is Kind.BYTES:
            value, span = _span.new_bytes(item.size)
        else:
            value = bytearray(item.size)
            span = _span.of_buffer(value)
        if item.kind is Kind.PARAMETER:
            value = TORCH.module.nn.Parameter(value, item.requires_grad)
        elif item.requires_grad:
            value.requires_grad_()
        self._values[id(item)] = _Scalar(value) if item.kind is Kind.SCALAR else value
        return span

    def _given(self, item: Item, target: Any) -> Span:
        self._values[id(item)] = target
        library = library_of(target)
        if library is None:
            return _span.of_buffer(target)
        array = library.plain(target)
        library.mark_changed(array)
        if item.dtype is None:
            return library.span(array)
        view = library.permute(array, item.order)
        if library.is_contiguous(view) and library.resolved(view) is view:
            return library.span(view)
        dense = library.empty_like(view)
        self._scatters.append(lambda: library.assign(view, dense))
        return library.span(dense)

    def scatter(self) -> None:
        """Follows the filling of what allocate returned."""
        for scatter in self._scatters:
            scatter()

    def result(self) -> Any:
        """Returns the object. The dicts and lists of into get its plain values."""
        return self._build(self._tree, self._into)

    def _build(self, node: Any, into: Any) -> Any:
        if isinstance(node, Item):
            value = self._values[id(node)]
            return value.array[()] if isinstance(value, _Scalar) else value
        if not isinstance(into, dict | list | tuple):
            into = None
        if isinstance(node, dict):
            result = type(node)() if into is None else into
            for key, each in node.items():
                result[key] = self._build(each, result.get(key))
            if isinstance(result, OrderedDict) and hasattr(node, "_metadata"):
                vars(result)["_metadata"] = self._build(node._metadata, None)
            return result
        if isinstance(node, list | tuple):
            values = [self._build(each, None if into is None else into[i]) for i, each in enumerate(node)]
            if not isinstance(into, list):
                return type(node)(values)
            into[:] = values
            return into
        return node


class _Scalar:
    """An array of no axes, whose one element is the value once it is filled."""

    def __init__(self, array: Any) -> None:
        self.array = array


def _fit(item: Item, into: Any, is_whole: bool, misfit: Callable[[str], Exception]) -> Any:
    """Returns into, or the front of it if it is a larger buffer for the whole object."""
    library = library_of(into)
    if library and item.dtype is not None:
        return _fit_array(item, library, into, is_whole, misfit)
    size = (dense_span(library, into) if library else _span.of_buffer(into)).size
    if size < item.size:
        raise misfit(f"is too small: it has {size} bytes, and the peer sent {item.size}")
    if item.dtype is None and size == item.size:
        return into
    if library is TORCH or not is_whole or library and not library.is_contiguous(into):
        raise misfit(f"has {size} plain bytes, and the peer sent {item}")
    front = memoryview(into).cast("B")[: item.size]
    if (sent := item.kind.library) is None:
        return front
    if not item.size:  # which frombuffer refuses
        return sent.empty(item.shape, item.dtype, False)
    return sent.module.frombuffer(front, dtype=item.dtype).reshape(item.shape)


def _fit_array(item: Item, library: Library, into: Any, is_whole: bool, misfit: Callable[[str], Exception]) -> Any:
    shape = tuple(into.shape)
    if dtype_name(into.dtype) != dtype_name(item.dtype):
        raise misfit(f"has the dtype {into.dtype}, and the peer sent {item}")
    if shape == item.shape:
        return into
    if math.prod(shape) < item.elements:
        raise misfit(f"is too small: it has the shape {shape}, and the peer sent {item}")
    if not is_whole or len(shape) != 1 or not library.is_contiguous(into):
        raise misfit(f"has the shape {shape}, and the peer sent {item}")
    return library.plain(into)[: item.elements].reshape(item.shape)
