"""A peer: objects above, and reads, writes and notices below."""

import ctypes
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from . import _gpu, _landing, _native, _tree
from ._errors import InvalidError
from ._future import Future
from ._inbox import Inbox, Say, program_notice
from ._native import Handle, call
from ._receiver import Offer, Receiver
from ._region import Access, Region
from ._sender import Sender
from ._transfer import Piece, Transfer
from ._worker import Cancel, Job, Worker

if TYPE_CHECKING:
    from ._engine import Engine


@dataclass(frozen=True, kw_only=True)
class Link:
    """A pair of NICs, and the bytes of this end's transfers that have crossed it. recv reads, and send moves nothing."""

    local_address: str
    remote_address: str
    provider: str
    device: str
    wire: str
    encrypted: bool
    conns: int  # that work now; with none, the link is down
    drops: int
    error: str  # why a connection last failed
    bytes_written: int
    bytes_read: int


class Peer:
    """Another program, with all the links to it. Any thread may use it.

    Each call that waits has a timeout in seconds, and a start_ form that returns a Future. After TimeoutError or
    Ctrl-C the call has stopped, its memory is the program's again, and the peer goes on.
    """

    address: str  # on the first link
    engine: "Engine"

    def __init__(self, engine: "Engine", handle: Handle) -> None:
        self._handle = handle
        self.engine = engine
        self.address = handle.info().remote_addr.decode()
        self._inbox = Inbox(handle.number)
        self._notices = Worker()
        # The inbox's thread must not refer to self, or a peer that the program has dropped would stay open.
        self._receiver = receiver = Receiver(engine._handle, self._inbox, engine._max_bytes)
        self._sender = sender = Sender(engine._handle, self._inbox, receiver)

        def hear(version: int, say: int, number: int, body: bytes) -> None:
            if say == Say.OFFER:
                receiver.offered(Offer(version, number, body))
            elif say == Say.WITHDRAW:
                receiver.withdrawn(number)
            else:
                sender.answered(say, number, body)

        self._inbox.start(hear)

    def send(self, x: object, *, timeout: float | None = None) -> None:
        """Sends bytes, an array, a tensor, or dicts and lists of those and of plain values.

        It returns when the peer has the object. For one of more than 64 KiB, that is when the peer calls recv.
        """
        self._send(x)._run(timeout)

    def start_send(self, x: object) -> Future[None]:
        """Is send without the wait. Leave x's memory unchanged until the future is done."""
        return self._send(x)._start()

    def _send(self, x: object) -> Job[None]:
        tree = _tree.describe(x)
        spans = (item.source for item in _tree.items(tree))
        streams = _gpu.Streams(gpu for span in spans if (gpu := getattr(span, "gpu", None)) is not None)

        def work(cancel: Cancel) -> None:
            with streams.entered():
                self._sender.send(tree, cancel)

        return Job(self._sender.worker, work, self._inbox.wake)

    def recv(self, into: Any = None, *, timeout: float | None = None) -> Any:
        """Returns the next object, in new memory or in that of into.

        into has the object's form, dtypes and shapes. If it does not, InvalidError is raised, and the object
        waits for the next recv. A larger flat buffer or array also serves, and a view of its front is returned.
        """
        return self._recv(into)._run(timeout)

    def start_recv(self, into: Any = None) -> Future[Any]:
        """Is recv without the wait. Objects go to the futures in the order in which those were started."""
        return self._recv(into)._start()

    def _recv(self, into: Any) -> Job[Any]:
        streams = _gpu.Streams(_landing.inspect(into))

        def work(cancel: Cancel) -> Any:
            with streams.entered():
                return self._receiver.recv(into, cancel)

        return Job(self._receiver.worker, work, self._inbox.wake, self._receiver.put_back)

    def register(self, memory: Any, access: Access = Access.LOCAL_ONLY) -> Region:
        """Is the register of this peer's engine."""
        return self.engine.register(memory, access)

    def write(self, pieces: Iterable[Piece], notice: bytes = b"", *, timeout: float | None = None) -> None:
        """Copies each piece's local memory to its remote memory. A notice then goes to the peer's next_notice."""
        self._transfer(pieces, notice, is_read=False)._run(timeout)

    def start_write(self, pieces: Iterable[Piece], notice: bytes = b"") -> Transfer:
        """Is write without the wait."""
        return self._transfer(pieces, notice, is_read=False)._start()

    def read(self, pieces: Iterable[Piece], notice: bytes = b"", *, timeout: float | None = None) -> None:
        """Is like write, but fills the local memory."""
        self._transfer(pieces, notice, is_read=True)._run(timeout)

    def start_read(self, pieces: Iterable[Piece], notice: bytes = b"") -> Transfer:
        """Is read without the wait."""
        return self._transfer(pieces, notice, is_read=True)._start()

    def notify(self, notice: bytes, *, timeout: float | None = None) -> None:
        """Sends a notice with no data, and returns when the peer has it. start_write([], notice) does not wait."""
        if not len(notice):
            raise InvalidError("a notice cannot be empty")
        self.write((), notice, timeout=timeout)

    def _transfer(self, pieces: Iterable[Piece], notice: bytes, *, is_read: bool) -> Transfer:
        return Transfer(self._handle.number, pieces, program_notice(notice), is_read=is_read, keep=self)

    def next_notice(self, *, timeout: float | None = None) -> bytes:
        """Returns the peer's next notice, whose data has landed."""
        return self._next_notice()._run(timeout)

    def start_next_notice(self) -> Future[bytes]:
        """Is next_notice without the wait."""
        return self._next_notice()._start()

    def _next_notice(self) -> Job[bytes]:
        def work(cancel: Cancel) -> bytes:  # refers to self, which so stays open
            return self._inbox.next_notice(cancel)

        return Job(self._notices, work, self._inbox.wake, self._inbox.put_back)

    def links(self) -> list[Link]:
        """Describes the links that work or have worked, and at the end that connected also those that it tries."""
        links, count = (_native.Link * _native.MAX_LINKS)(), ctypes.c_size_t()
        call("bulk_get_links", self._handle, links, len(links), ctypes.byref(count))
        return [
            Link(
                local_address=link.local_addr.decode(),
                remote_address=link.remote_addr.decode(),
                provider=link.provider.decode(),
                device=link.device.decode(errors="replace"),
                wire=link.wire.decode(),
                encrypted=bool(link.features & _native.ENCRYPTED),
                conns=link.conns,
                drops=link.drops,
                error=link.error.decode(errors="replace"),
                bytes_written=link.bytes_written,
                bytes_read=link.bytes_read,
            )
            for link in links[: count.value]
        ]

    def close(self) -> None:
        """Fails what is not done, and tells the other end. That takes a round trip, and at most a second."""
        self._handle.close()
        self._inbox.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<verbena.Peer {self.address}>"
