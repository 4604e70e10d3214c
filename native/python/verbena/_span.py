"""Contiguous memory in the host or a GPU, by its address."""

import ctypes
from typing import Any, NamedTuple

from . import _gpu
from ._errors import InvalidError
from ._native import call


class Span(NamedTuple):
    owner: object  # keeps the memory where it is
    address: int
    size: int
    gpu: int | None = None
    read_only: bool = False

    def part(self, offset: int, size: int) -> "Span":
        return Span(self.owner, self.address + offset, size, self.gpu, self.read_only)


class _PyBuffer(ctypes.Structure):
    """Py_buffer, which is in the stable ABI since Python 3.11."""

    _fields_ = (("buf", ctypes.c_void_p), ("rest", ctypes.c_void_p * 9))


# Prototypes of our own, as ctypes.pythonapi shares its attributes with other packages.
_get_buffer = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p, ctypes.c_int)(
    ("PyObject_GetBuffer", ctypes.pythonapi)
)
_release_buffer = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyBuffer_Release", ctypes.pythonapi))
_new_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)


def refuse_objects(view: memoryview) -> None:
    if "O" in "".join(view.format.split(":")[::2]):  # PEP 3118 puts the names of fields between colons
        raise TypeError("the buffer holds pointers to Python objects, which mean nothing to another process")


def of_buffer(buffer: Any) -> Span:
    """Returns a buffer's memory. While the span lives, the buffer cannot be resized or unmapped."""
    view = memoryview(buffer)
    if not view.c_contiguous:
        raise InvalidError("the buffer is not contiguous")
    refuse_objects(view)
    # ctypes itself gives the address only of writable buffers.
    exported = _PyBuffer()
    _get_buffer(view, ctypes.byref(exported), 0)
    address = exported.buf or 0
    _release_buffer(ctypes.byref(exported))
    return Span(view, address, view.nbytes, read_only=view.readonly)


def new_bytes(size: int) -> tuple[bytes, Span]:
    """Returns bytes that must be filled before anything else sees them, as Python's C API allows."""
    value: bytes = _new_bytes(None, size)
    return value, of_buffer(value)._replace(read_only=False)


def copy(to: Span, source: Span) -> None:
    """Copies all of source, after the kernels on the current stream. One of the two is in the host."""
    if not source.size:
        return
    if to.gpu is not None:
        _gpu.synchronize(to.gpu)
        call("gpu_upload", _gpu.device(to.gpu), to.address, source.address, source.size)
    elif source.gpu is not None:
        _gpu.synchronize(source.gpu)
        call("gpu_download", _gpu.device(source.gpu), to.address, source.address, source.size)
    else:
        ctypes.memmove(to.address, source.address, source.size)
