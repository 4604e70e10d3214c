"""What the peer has said: the program's notices, and those by which send and recv agree."""

import ctypes
import enum
import struct
import threading
from collections import deque
from collections.abc import Callable

from ._errors import ClosedError, Error, InvalidError, TooLargeError
from ._native import FOREVER, MAX_NOTICE, Notice, call
from ._transfer import Transfer
from ._worker import Cancel

MAGIC = b"\0VPYOBJ"
VERSION = 1
PREFIX = struct.Struct(">7sBBQ")  # the magic, the version, a Say, and the object's number

_MAX_UNREAD = 1024
_PROBE_SECONDS = 0.25


class Say(enum.IntEnum):
    OFFER = 1
    WITHDRAW = 2
    TAKEN = 3
    REFUSED = 4
    TOO_LARGE = 5
    WITHDRAWN = 6


def message(say: Say, number: int, body: bytes = b"") -> bytes:
    return PREFIX.pack(MAGIC, VERSION, say, number) + body


def program_notice(notice: bytes) -> bytes:
    """Checks a notice of the program's own."""
    notice = bytes(memoryview(notice))
    if len(notice) > MAX_NOTICE:
        raise TooLargeError(f"a notice of {len(notice)} bytes, and the most is {MAX_NOTICE}; use send")
    if notice.startswith(MAGIC):
        raise InvalidError(f"notices that start with {MAGIC!r} belong to send and recv")
    return notice


class Inbox:
    """Takes a peer's notices on a thread of its own, until the peer ends."""

    def __init__(self, peer: ctypes.c_uint64) -> None:
        self.peer = peer  # not its Handle, which must be collected with the Peer
        # It guards the sender's and receiver's state too. The main thread takes it only as a plain lock.
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self._end: Exception | None = None
        self._unread: deque[bytes] = deque()

    def start(self, handle: Callable[[int, int, int, bytes], None]) -> None:
        """Has handle called with each message's version, Say, number and body."""
        threading.Thread(target=self._run, args=(handle,), name="verbena notices", daemon=True).start()

    def wake(self) -> None:
        with self.lock:
            self.changed.notify_all()

    def close(self) -> None:
        with self.lock:
            self._end = ClosedError("the peer is closed")
            self.changed.notify_all()

    def check_open(self) -> None:
        if isinstance(self._end, ClosedError):
            raise ClosedError("the peer is closed")

    def wait(self, cancel: Cancel, timeout: float | None = None) -> None:
        """Waits for a change, with the lock held. It raises if none can come, or the caller has given up."""
        if self._end:
            raise type(self._end)(*self._end.args)
        cancel.check()
        self.changed.wait(timeout)

    def tell(self, notice: bytes) -> Transfer | None:
        """Starts a notice that nothing cancels. Its end is a change."""
        try:
            transfer = Transfer(self.peer, (), notice, is_read=False)._start()
        except Error:  # the peer has ended, and this inbox hears of that
            return None
        transfer.add_done_callback(lambda _: self.wake())
        return transfer

    def await_told(self, transfer: Transfer | None, cancel: Cancel | None = None) -> None:
        with self.lock:
            self.changed.wait_for(lambda: not transfer or transfer.done() or cancel and cancel.requested)

    def next_notice(self, cancel: Cancel) -> bytes:
        with self.lock:
            self.check_open()
            while not self._unread:
                self.wait(cancel)
            self.changed.notify_all()
            return self._unread.popleft()

    def put_back(self, notice: bytes) -> None:
        with self.lock:
            self._unread.appendleft(notice)
            self.changed.notify_all()

    def _run(self, handle: Callable[[int, int, int, bytes], None]) -> None:
        notice = Notice()
        try:
            while True:
                call("bulk_next_notice", self.peer, FOREVER, 0, ctypes.byref(notice))
                data = ctypes.string_at(notice.bytes, notice.size)
                if data.startswith(MAGIC) and len(data) >= PREFIX.size:
                    _, version, say, number = PREFIX.unpack_from(data)
                    handle(version, say, number, data[PREFIX.size :])
                else:
                    self._keep(data)
        except Exception as error:  # noqa: BLE001 - every later call raises it
            with self.lock:
                self._end = self._end or error.with_traceback(None)
                self.changed.notify_all()

    def _keep(self, notice: bytes) -> None:
        with self.lock:
            # While this thread waits for room, the rest wait at their sender, and nothing tells it of the peer's end.
            while len(self._unread) >= _MAX_UNREAD and self._peer_lives():
                self.changed.wait(_PROBE_SECONDS)
            self._unread.append(notice)
            self.changed.notify_all()

    def _peer_lives(self) -> bool:
        try:
            call("bulk_write", self.peer, None, 0, None, 0, FOREVER, 0)  # sends nothing
        except Error:
            return False
        return True
