"""Registered memory, at this end and at the peer's."""

import ctypes
import enum
import struct
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from . import _arrays, _gpu, _span
from ._errors import InvalidError
from ._native import Handle, call
from ._span import Span

_READ_ONLY = 8
_REMOTE = struct.Struct(">4Q")  # bulk/PROTOCOL.md


class Access(enum.IntFlag):
    """What peers may do to a region. Combine the values with |."""

    LOCAL_ONLY = 0
    REMOTE_READ = 1
    REMOTE_WRITE = 2


def _bounds(part: slice, size: int) -> tuple[int, int]:
    """Returns an offset and a size. A list would cut a range short, and so a transfer."""
    if not isinstance(part, slice) or part.step not in (None, 1):
        raise TypeError("memory is sliced by bytes, as in region[start:stop]")
    start, stop, _ = part.indices(size)
    if start > stop or any(end is not None and not -size <= end <= size for end in (part.start, part.stop)):
        raise InvalidError(f"the range {part.start}:{part.stop} lies outside {size} bytes")
    return start, stop - start


@dataclass(frozen=True, repr=False)
class Remote:
    """All or part of a peer's region. bytes(remote) is what Go's and C's are, and remote[start:stop] is a part."""

    SIZE: ClassVar[int] = _REMOTE.size

    _engine: int
    _region: int
    _offset: int
    _size: int

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Reads the first SIZE bytes, and ignores the rest."""
        if len(data) < cls.SIZE:
            raise InvalidError(f"a Remote is {cls.SIZE} bytes, and only {len(data)} were given")
        remote = cls(*_REMOTE.unpack_from(data))
        if remote._offset + remote._size >= 1 << 63:
            raise InvalidError(f"these {cls.SIZE} bytes are not a Remote")
        return remote

    def __bytes__(self) -> bytes:
        return _REMOTE.pack(self._engine, self._region, self._offset, self._size)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> "Remote":
        offset, size = _bounds(part, self._size)
        return Remote(self._engine, self._region, self._offset + offset, size)

    def __repr__(self) -> str:
        return f"<verbena.Remote of {self._size} bytes>"


class Slice:
    """Part of a Region, from region[start:stop]."""

    def __init__(self, region: "Region", offset: int, size: int) -> None:
        self._handle: Handle = region._handle
        self._engine: Handle = region._engine
        self._gpu: int | None = region._gpu
        self._offset, self._size = offset, size

    def __len__(self) -> int:
        return self._size

    def leaving(self) -> None:
        """Makes a GPU's bytes ready for a peer to read, after the kernels on the current stream."""
        if self._gpu is not None:
            _gpu.synchronize(self._gpu)
            call("gpu_leaving", self._handle, self._offset, self._size)

    def arrived(self) -> None:
        """Makes bytes that a peer has written visible to the GPU's later kernels."""
        if self._gpu is not None:
            call("gpu_arrived", self._handle, self._offset, self._size)


class Region(Slice):
    """Memory that transfers can use, from Engine.register. It keeps that memory alive until it is closed.

    It is closed at the latest when nothing refers to it, so keep it for as long as a peer may use it.
    """

    def __init__(self, engine: Handle, span: Span, access: Access) -> None:
        self._handle, self._engine, self._gpu = Handle(span.owner), engine, span.gpu
        self._offset, self._size = 0, span.size
        rights = int(access) | (_READ_ONLY if span.read_only else 0)
        if span.gpu is None:
            call("bulk_register", engine, span.address, span.size, rights, self._handle.out)
        else:
            call("bulk_gpu_adopt", _gpu.device(span.gpu), engine, span.address, span.size, rights, self._handle.out)

    @property
    def remote(self) -> Remote:
        """What any peer of the engine needs to reach the region."""
        data = ctypes.create_string_buffer(Remote.SIZE)
        call("bulk_get_remote", self._handle, data)
        return Remote.from_bytes(data.raw)

    def __getitem__(self, part: slice) -> Slice:
        return Slice(self, *_bounds(part, self._size))

    def close(self) -> None:
        """Makes the region unreachable to peers. It raises BusyError during a transfer of this end."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def register(engine: Handle, memory: Any, access: Access) -> Region:
    library = _arrays.library_of(memory)
    span = _arrays.dense_span(library, memory) if library else _span.of_buffer(memory)
    if span.read_only and access & Access.REMOTE_WRITE:
        raise InvalidError(f"this {type(memory).__name__} is read-only, so it cannot allow REMOTE_WRITE")
    region = Region(engine, span, access)
    region.leaving()  # a staged copy starts as the GPU's memory is
    return region
