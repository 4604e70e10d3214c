"""libverbena, as verbena.h declares it. ctypes releases the GIL during each call."""

import ctypes
import functools
import weakref
from ctypes import c_char, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import NoReturn

from . import _errors as errors

FOREVER = -1
KEY_SIZE = 32
MAX_NOTICE = 4096
MAX_LINKS = 32
ENCRYPTED = 32

_ERR_CLOSED, _ERR_BUSY, _ERR_FORKED = -3, -15, -19
_EXCEPTIONS: dict[int, type[Exception]] = {
    _ERR_CLOSED: errors.ClosedError,
    -4: errors.InvalidError,
    -5: errors.TooLargeError,
    -6: TimeoutError,
    -7: errors.AbortedError,
    -8: errors.PeerClosedError,
    -9: errors.PeerLostError,
    -10: errors.RefusedError,
    -11: errors.RejectedError,
    -12: errors.AddrInUseError,
    -13: errors.AccessError,
    -14: errors.ProtocolError,
    _ERR_BUSY: errors.BusyError,
    -16: MemoryError,
    -17: errors.NoGPUError,
    -20: errors.AuthError,
    -21: errors.RestartedError,
    -22: errors.AbortedError,
}


class Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("provider", c_char_p),
        ("device", c_char_p),
        ("wire", c_char_p),
        ("peer_timeout_us", c_int64),
        ("max_message", c_size_t),
        ("mtu", c_uint32),
        ("traffic_class", c_uint32),
        ("flags", c_uint64),
        ("key_file", c_char_p),
        ("key", c_char_p),
        ("partition_key", c_uint32),
        ("service_level", c_uint32),
        ("local_addr", c_char_p),
    )


class BulkOptions(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), ("connection", ctypes.POINTER(Options)), ("conns_per_link", c_size_t))


_PATH = (
    ("local_addr", c_char * 80),
    ("remote_addr", c_char * 80),
    ("provider", c_char * 16),
    ("device", c_char * 64),
    ("wire", c_char * 16),
)


class Info(ctypes.Structure):
    _fields_ = (("struct_size", c_size_t), *_PATH, ("max_message", c_size_t), ("mtu", c_size_t))


class Link(ctypes.Structure):
    _fields_ = (
        *_PATH,
        ("features", c_uint64),
        ("conns", c_uint32),
        ("drops", c_uint32),
        ("bytes_written", c_uint64),
        ("bytes_read", c_uint64),
        ("error", c_char * 512),
        ("reserved", c_uint64 * 4),
    )


class Route(ctypes.Structure):
    _fields_ = (("address", c_char_p), ("local_addr", c_char_p), ("device", c_char_p), ("reserved", c_uint64 * 2))


class Notice(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("bytes", ctypes.c_uint8 * MAX_NOTICE))


_HANDLE, _POINTER = c_uint64, c_void_p
_WAIT = (c_int64, _HANDLE)
_TRANSFER = (_HANDLE, _POINTER, c_size_t, _POINTER, c_size_t)
_PARAMETERS = {
    "close": (_HANDLE,),
    "cancel_new": (_POINTER,),
    "cancel_trigger": (_HANDLE,),
    "get_info": (_HANDLE, _POINTER),
    "gpu_open": (c_int, c_uint32, _POINTER),
    "gpu_arrived": (_HANDLE, c_size_t, c_size_t),
    "gpu_leaving": (_HANDLE, c_size_t, c_size_t),
    "gpu_upload": (_HANDLE, c_uint64, _POINTER, c_size_t),
    "gpu_download": (_HANDLE, _POINTER, c_uint64, c_size_t),
    "bulk_new": (_POINTER, _POINTER),
    "bulk_listen": (_HANDLE, c_char_p, _POINTER),
    "bulk_accept": (_HANDLE, *_WAIT, _POINTER),
    "bulk_dial": (_HANDLE, c_char_p, *_WAIT, _POINTER),
    "bulk_dial_routes": (_HANDLE, _POINTER, c_size_t, *_WAIT, _POINTER),
    "bulk_get_links": (_HANDLE, _POINTER, c_size_t, _POINTER),
    "bulk_register": (_HANDLE, _POINTER, c_size_t, c_uint32, _POINTER),
    "bulk_gpu_adopt": (_HANDLE, _HANDLE, c_uint64, c_size_t, c_uint32, _POINTER),
    "bulk_get_remote": (_HANDLE, _POINTER),
    "bulk_write": (*_TRANSFER, *_WAIT),
    "bulk_read": (*_TRANSFER, *_WAIT),
    "bulk_notify": (_HANDLE, _POINTER, c_size_t, *_WAIT),
    "bulk_next_notice": (_HANDLE, *_WAIT, _POINTER),
    "bulk_start_write": (*_TRANSFER, _HANDLE, c_uint64, _POINTER),
    "bulk_start_read": (*_TRANSFER, _HANDLE, c_uint64, _POINTER),
    "bulk_wait": (_HANDLE, *_WAIT),
    "bulk_cancel": (_HANDLE,),
    "bulk_get_progress": (_HANDLE, _POINTER, _POINTER),
    "bulk_queue_new": (_POINTER, _POINTER),
    "bulk_queue_next": (_HANDLE, *_WAIT, _POINTER),
}


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(Path(__file__).with_name("libverbena.so.1")))
    library.verbena_last_error.restype = c_char_p
    for name, parameters in _PARAMETERS.items():
        getattr(library, "verbena_" + name).argtypes = parameters
    return library


def call(name: str, *arguments: object) -> None:
    """Calls verbena_NAME, and raises its failure."""
    library = _library()
    code = getattr(library, "verbena_" + name)(*arguments)
    if code == _ERR_FORKED:
        raise forked()
    if code:
        raise _EXCEPTIONS.get(code, errors.Error)(library.verbena_last_error().decode(errors="replace"))


def forked() -> errors.ForkedError:
    return errors.ForkedError(
        "this process was forked after its parent began to use verbena; start it with "
        'multiprocessing.get_context("spawn"), or fork before the first listen or connect'
    )


def text(value: str) -> bytes:
    """Returns a C string."""
    if not isinstance(value, str):
        raise TypeError(f'want a str, such as "node:7174" for an address, and got {value!r}')
    if "\0" in value:
        raise errors.InvalidError(f"{value!r} holds a NUL")
    return value.encode(errors="surrogateescape")


class Handle:
    """A handle that a call fills in through out. It is closed at the latest when it is collected.

    It is made before that call, so that no KeyboardInterrupt can leave one open. memory lives until it is closed.
    """

    def __init__(self, memory: object = None, *, close_at_exit: bool = False) -> None:
        self.number = self._as_parameter_ = c_uint64()
        self.out = ctypes.byref(self.number)
        self._finalizer = weakref.finalize(self, _discard, self.number, memory)
        self._finalizer.atexit = close_at_exit  # type: ignore[misc]  # the stubs lack this property

    def close(self) -> None:
        if self.number and self._finalizer.alive:
            try:
                call("close", self)
            except (errors.ClosedError, errors.ForkedError):
                pass
        self._finalizer.detach()

    def info(self) -> Info:
        info = Info(ctypes.sizeof(Info))
        call("get_info", self, ctypes.byref(info))
        return info

    def __reduce__(self) -> NoReturn:
        raise TypeError("verbena's objects belong to one process; give the other one an address, and connect there")


_still_reachable: list[object] = []


def _discard(number: c_uint64, memory: object) -> None:
    # If a card cannot let go of memory, nothing else may get it.
    if number and _library().verbena_close(number) not in (0, _ERR_CLOSED) and memory is not None:
        _still_reachable.append(memory)
