"""An object as send sees it: dicts, lists and plain values, with an Item wherever it has memory to move."""

import enum
import math
import mmap
import sys
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from . import _span
from ._arrays import NUMPY, TORCH, Library, library_of
from ._errors import TooLargeError
from ._region import Remote
from ._span import Span

MAX_DEPTH = 64
MAX_VALUES = 1_000_000
PLAIN = (type(None), bool, int, float, str)
BUFFERS = (bytes, bytearray, memoryview, mmap.mmap)


class Kind(enum.IntEnum):
    """What an item arrives as."""

    BYTES = 0
    BYTEARRAY = 1
    ARRAY = 2
    SCALAR = 3  # NumPy's
    TENSOR = 4
    PARAMETER = 5

    @property
    def library(self) -> Library | None:
        return (None, None, NUMPY, NUMPY, TORCH, TORCH)[self]


@dataclass(slots=True)
class Item:
    kind: Kind
    size: int
    source: Span | Remote
    dtype: Any = None
    shape: tuple[int, ...] = ()
    order: tuple[int, ...] = ()  # of the axes in memory, from the outermost
    on_gpu: bool = False
    requires_grad: bool = False

    def __str__(self) -> str:
        return f"{self.size} bytes" if self.dtype is None else f"{self.dtype} of shape {self.shape}"

    @property
    def elements(self) -> int:
        return math.prod(self.shape)


def where(path: tuple[object, ...]) -> str:
    """Returns a place in an object for a message. Its keys may be a peer's."""
    return "".join(f"[{key!r:.100}]" for key in path)


def is_key(key: object) -> bool:
    # Larger integers can be chosen so that all have one hash.
    return type(key) is str or type(key) is int and key.bit_length() <= 64


def describe(value: object) -> Any:
    """Returns the tree of an object. It copies only arrays that are not contiguous."""
    count = 0

    def walk(value: Any, path: tuple[object, ...]) -> Any:
        nonlocal count
        if (count := count + 1) > MAX_VALUES:
            raise TooLargeError(f"the object has more than {MAX_VALUES} values; put numbers into an array")
        if len(path) > MAX_DEPTH:
            raise TooLargeError(f"the object is nested more than {MAX_DEPTH} deep, or contains itself")
        kind = type(value)
        if kind in PLAIN:
            return value
        if kind in (list, tuple):
            return kind([walk(each, (*path, i)) for i, each in enumerate(value)])
        if isinstance(value, dict):
            tree: Any = OrderedDict() if isinstance(value, OrderedDict) else {}
            for key, each in value.items():
                if not is_key(key):
                    raise TypeError(f"cannot send x{where((*path, key))}: a key must be a str, or an int of 64 bits")
                tree[key] = walk(each, (*path, key))
            if isinstance(tree, OrderedDict) and hasattr(value, "_metadata"):  # load_state_dict reads it
                vars(tree)["_metadata"] = walk(value._metadata, (*path, "_metadata"))
            return tree
        try:
            return _item(value)
        except TypeError as error:
            raise TypeError(f"cannot send x{where(path)}: {error}") from None

    return walk(value, ())


def _item(value: Any) -> Item:
    if isinstance(value, getattr(sys.modules.get("numpy"), "generic", ())):
        return _array_item(Kind.SCALAR, NUMPY, NUMPY.module.asarray(value))
    if isinstance(value, BUFFERS):
        view = memoryview(value)
        _span.refuse_objects(view)
        span = _span.of_buffer(view if view.c_contiguous else view.tobytes())
        return Item(Kind.BYTEARRAY if isinstance(value, bytearray) else Kind.BYTES, span.size, span)
    library = library_of(value)
    if library is NUMPY:
        return _array_item(Kind.ARRAY, NUMPY, value)
    if library is TORCH:
        item = _array_item(Kind.PARAMETER if type(value) is TORCH.module.nn.Parameter else Kind.TENSOR, TORCH, value)
        item.requires_grad = value.requires_grad
        return item
    raise TypeError(
        f"it is a {type(value).__name__}, and nothing is pickled; send bytes, NumPy arrays, PyTorch tensors, "
        "str, int, float, bool, None, or dicts, lists and tuples of those"
    )


def _array_item(kind: Kind, library: Library, array: Any) -> Item:
    array = library.resolved(library.plain(array))
    library.describe_dtype(array.dtype)
    if (order := library.dense_order(array)) is None:
        scattered, array, order = array, library.empty_like(array), tuple(range(array.ndim))
        library.assign(array, scattered)
    span = library.span(array)
    return Item(kind, span.size, span, array.dtype, tuple(array.shape), order, span.gpu is not None)


def children(node: Any) -> list[Any]:
    if isinstance(node, dict):
        return [*node.values(), getattr(node, "_metadata", None)]
    return list(node) if isinstance(node, list | tuple) else []


def items(tree: Any) -> Iterator[Item]:
    if isinstance(tree, Item):
        yield tree
    for child in children(tree):
        yield from items(child)
