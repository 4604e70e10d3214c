"""Reads and writes that run in the library, and the thread that hears when they are done."""

import ctypes
import functools
import itertools
import threading
from array import array
from collections.abc import Iterable

from . import _gpu
from ._errors import ClosedError, Error, InvalidError
from ._future import Future
from ._native import FOREVER, Handle, call
from ._region import Remote, Slice

Piece = tuple[Slice, Remote]


class Pieces:
    """An array of verbena_bulk_piece, with the regions that it names."""

    def __init__(self, pieces: Iterable[Piece]) -> None:
        self.locals: list[Slice] = []
        remotes = []
        for piece in pieces:
            match piece:
                case (Slice() as local, Remote() as remote):
                    self.locals.append(local)
                    remotes.append(bytes(remote))
                case _:
                    raise TypeError("pieces are pairs, as in [(region[0:100], remote[0:100])]")
        self._remotes = array("B", b"".join(remotes))
        self._fields = array("Q")
        for local, remote_at in zip(self.locals, itertools.count(self._remotes.buffer_info()[0], Remote.SIZE)):
            self._fields.extend((local._handle.number.value, local._offset, remote_at, 0, local._size))
        self.arguments = (self._fields.buffer_info()[0], len(self.locals))

    def before_write(self) -> None:
        for local in self.locals:
            local.leaving()

    def before_read(self) -> None:
        for index in {local._gpu for local in self.locals}:
            if index is not None:  # a kernel may still use what is about to be overwritten
                _gpu.synchronize(index)

    def after_read(self) -> None:
        for local in self.locals:
            local.arrived()


_ids = itertools.count(1)
_running: dict[int, "Transfer"] = {}  # keeps their memory alive, whatever the program drops


class Transfer(Future[None]):
    """A read or a write of many pieces, with its notice."""

    def __init__(
        self, peer: ctypes.c_uint64, pieces: Iterable[Piece], notice: bytes, *, is_read: bool, keep: object = None
    ) -> None:
        super().__init__()
        self._handle, self._id = Handle(), next(_ids)
        self._peer, self._keep = peer, keep
        self._pieces, self._notice, self._is_read = Pieces(pieces), notice, is_read
        self._final = (0, 0)

    def cancel(self) -> None:
        if not self._handle.number:
            _running.pop(self._id, None)
            self._finish(error=InvalidError("the transfer did not start"))
            return
        try:
            call("bulk_cancel", self._handle)
        except ClosedError:  # it is done
            pass

    def progress(self) -> tuple[int, int]:
        """Returns how many bytes are known to have arrived, and how many there are in all."""
        arrived, total = ctypes.c_uint64(), ctypes.c_uint64()
        try:
            call("bulk_get_progress", self._handle, ctypes.byref(arrived), ctypes.byref(total))
        except ClosedError:
            return self._final
        return arrived.value, total.value

    def _begin(self) -> None:
        pieces, notice = self._pieces, self._notice
        if self._is_read:
            pieces.before_read()
        else:
            pieces.before_write()
        queue, start = _queue(), "bulk_start_read" if self._is_read else "bulk_start_write"
        _running[self._id] = self
        call(start, self._peer, *pieces.arguments, notice, len(notice), queue, self._id, self._handle.out)

    def _complete(self) -> None:
        failure = None
        try:
            call("bulk_wait", self._handle, FOREVER, 0)
            if self._is_read:
                self._pieces.after_read()
        except (Error, MemoryError) as error:
            failure = error.with_traceback(None)
        self._final = self.progress()
        self._handle.close()
        self._pieces, self._keep = Pieces(()), None
        self._finish(error=failure)


@functools.cache
def _queue() -> Handle:
    queue = Handle()
    call("bulk_queue_new", queue.out, ctypes.byref(ctypes.c_int()))
    threading.Thread(target=_dispatch, args=(queue,), name="verbena transfers", daemon=True).start()
    return queue


def _dispatch(queue: Handle) -> None:
    done = ctypes.c_uint64()
    while True:
        call("bulk_queue_next", queue, FOREVER, 0, ctypes.byref(done))
        _running.pop(done.value)._complete()
