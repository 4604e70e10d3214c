"""A tree as bytes. ../PROTOCOL.md has the format. What decode reads is a peer's, and is not trusted."""

import math
import struct
from collections import OrderedDict
from typing import Any

from ._errors import ProtocolError, RejectedError, TooLargeError
from ._region import Remote
from ._span import Span
from ._tree import MAX_DEPTH, MAX_VALUES, Item, Kind, is_key

MAX_HEADER = 16 << 20
_MAX_AXES = 64
_MAX_DTYPE = 64 << 10  # bytes of its description, which NumPy parses

_COUNT, _FLOAT, _SIZE = struct.Struct(">I"), struct.Struct(">d"), struct.Struct(">Q")
_CONSTANTS = {b"N": None, b"T": True, b"F": False}
_IS_REMOTE, _ON_GPU, _REQUIRES_GRAD = 1, 2, 4


def encode(tree: Any) -> bytearray:
    """Returns the header. The items whose source is not a Remote must follow it, in their order."""
    out = bytearray()
    _encode(tree, out)
    if len(out) > MAX_HEADER:
        raise TooLargeError(
            f"the object's keys, text and shapes take {len(out)} bytes, and the most is {MAX_HEADER}; "
            "send long text as bytes, or the object in parts"
        )
    return out


def _encode(node: Any, out: bytearray) -> None:
    match node:
        case None:
            out += b"N"
        case bool():
            out += b"T" if node else b"F"
        case int():
            data = node.to_bytes(node.bit_length() // 8 + 1, "big", signed=True)
            out += b"i" + _COUNT.pack(len(data)) + data
        case float():
            out += b"f" + _FLOAT.pack(node)
        case str():
            data = node.encode(errors="surrogatepass")
            out += b"s" + _COUNT.pack(len(data)) + data
        case list() | tuple():
            out += (b"l" if isinstance(node, list) else b"t") + _COUNT.pack(len(node))
            for each in node:
                _encode(each, out)
        case dict():
            out += (b"o" if isinstance(node, OrderedDict) else b"d") + _COUNT.pack(len(node))
            for key, each in node.items():
                _encode(key, out)
                _encode(each, out)
            if isinstance(node, OrderedDict):
                _encode(getattr(node, "_metadata", None), out)
        case _:
            _encode_item(node, out)


def _encode_item(item: Item, out: bytearray) -> None:
    is_remote = isinstance(item.source, Remote)
    out += b"m" + bytes((item.kind, is_remote * _IS_REMOTE | item.on_gpu * _ON_GPU | item.requires_grad * _REQUIRES_GRAD))
    out += _SIZE.pack(item.size)
    if library := item.kind.library:
        dtype = bytearray()
        _encode(library.describe_dtype(item.dtype), dtype)
        axes = len(item.shape)
        out += _COUNT.pack(len(dtype)) + dtype + struct.pack(f">B{axes}Q{axes}B", axes, *item.shape, *item.order)
    if isinstance(item.source, Remote):
        out += bytes(item.source)


def decode(header: bytes, packed: Span) -> Any:
    """Returns the tree. It allocates nothing for the items."""
    reader = _Reader(header, packed)
    tree = reader.whole()
    if reader.packed_at != packed.size:
        raise _malformed("data is left over")
    return tree


def _malformed(why: str) -> ProtocolError:
    return ProtocolError(f"the object's header is malformed: {why}")


class _Reader:
    def __init__(self, data: bytes, packed: Span | None) -> None:
        self._data, self._at, self._values = data, 0, 0
        self._packed, self.packed_at = packed, 0  # None in a dtype, which has no items
        self._dtypes: dict[tuple[Kind, bytes], tuple[Any, int]] = {}

    def whole(self) -> Any:
        node = self._node(0)
        if self._at != len(self._data):
            raise _malformed("bytes are left over")
        return node

    def _take(self, size: int) -> bytes:
        if size > len(self._data) - self._at:
            raise _malformed("it ends early")
        self._at += size
        return self._data[self._at - size : self._at]

    def _count(self) -> int:
        return int.from_bytes(self._take(_COUNT.size), "big")

    def _node(self, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise TooLargeError(f"the object has more than {MAX_VALUES} values")
        if depth > MAX_DEPTH:
            raise TooLargeError(f"the object is nested more than {MAX_DEPTH} deep")
        match tag := self._take(1):
            case b"l":
                return [self._node(depth + 1) for _ in range(self._count())]
            case b"t":
                return tuple([self._node(depth + 1) for _ in range(self._count())])
            case b"d":
                return self._fill({}, depth + 1)
            case b"o":
                ordered = self._fill(OrderedDict(), depth + 1)
                if self._data.startswith(b"N", self._at):
                    self._take(1)
                else:
                    ordered._metadata = self._node(depth + 1)
                return ordered
            case b"m" if self._packed is not None:
                return self._item(self._packed)
        return self._plain(tag)

    def _plain(self, tag: bytes) -> Any:
        match tag:
            case b"i":
                return int.from_bytes(self._take(self._count()), "big", signed=True)
            case b"f":
                return _FLOAT.unpack(self._take(_FLOAT.size))[0]
            case b"s":
                try:
                    return self._take(self._count()).decode(errors="surrogatepass")
                except UnicodeDecodeError:
                    raise _malformed("text is not UTF-8") from None
        if tag not in _CONSTANTS:
            raise _malformed(f"it has the tag {tag!r}")
        return _CONSTANTS[tag]

    def _fill(self, result: Any, depth: int) -> Any:
        for _ in range(self._count()):
            key = self._plain(self._take(1))
            if not is_key(key) or key in result:
                raise _malformed("a key is repeated, or of the wrong type")
            result[key] = self._node(depth)
        return result

    def _item(self, packed: Span) -> Item:
        kind, flags = self._take(2)
        (size,) = _SIZE.unpack(self._take(_SIZE.size))
        if kind > max(Kind) or flags > _IS_REMOTE | _ON_GPU | _REQUIRES_GRAD:
            raise _malformed("an item is of an unknown kind")
        item = Item(Kind(kind), size, packed, on_gpu=bool(flags & _ON_GPU), requires_grad=bool(flags & _REQUIRES_GRAD))
        if item.kind.library:
            self._array(item)
        if item.requires_grad and not any(getattr(item.dtype, a, False) for a in ("is_floating_point", "is_complex")):
            raise _malformed("an item that can have no gradient requires one")
        if flags & _IS_REMOTE:
            try:
                item.source = Remote.from_bytes(self._take(Remote.SIZE))
            except ValueError as error:
                raise _malformed(str(error)) from None
            if not 0 < size == len(item.source):
                raise _malformed("an item and its memory differ in size")
        elif size > packed.size - self.packed_at:
            raise _malformed("an item's data is missing")
        else:
            item.source = packed.part(self.packed_at, size)
            self.packed_at += size
        return item

    def _array(self, item: Item) -> None:
        item.dtype, element_size = self._dtype(item.kind, self._take(self._count()))
        (axes,) = self._take(1)
        item.shape = struct.unpack(f">{axes}Q", self._take(8 * axes))
        item.order = tuple(self._take(axes))
        if axes > (0 if item.kind is Kind.SCALAR else _MAX_AXES) or sorted(item.order) != list(range(axes)):
            raise _malformed("an array's axes are wrong")
        # An axis of length 0 hides the others from the size.
        if item.elements * element_size != item.size or math.prod(n or 1 for n in (*item.shape, element_size)) >> 63:
            raise _malformed("an array's shape does not give its size")

    def _dtype(self, kind: Kind, description: bytes) -> tuple[Any, int]:
        if (kind, description) not in self._dtypes:
            if len(description) > _MAX_DTYPE:
                raise TooLargeError(f"a dtype's description has more than {_MAX_DTYPE} bytes")
            assert kind.library
            reader = _Reader(description, None)
            reader._values = self._values
            parts = reader.whole()
            self._values = reader._values
            try:
                self._dtypes[kind, description] = kind.library.parse_dtype(parts)
            except ImportError as error:
                raise RejectedError(f"the object needs {kind.library.name}; install that at the receiver") from error
            except Exception as error:  # noqa: BLE001 - NumPy's parser raises many kinds
                raise RejectedError(f"the dtype {description[:100]!r} cannot be received: {str(error)!r:.200}") from None
        return self._dtypes[kind, description]
