"""recv: read an object that the peer has offered, straight into the memory where it stays."""

import contextlib
import struct
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from . import _header, _span, _tree
from ._errors import AbortedError, AccessError, Error, ProtocolError, TooLargeError
from ._inbox import PREFIX, VERSION, Inbox, Say, message
from ._landing import Landing
from ._native import FOREVER, MAX_NOTICE, Handle, call
from ._region import Access, Region, Remote
from ._span import Span
from ._transfer import Pieces
from ._worker import Cancel, Worker

SIZES = struct.Struct(">IIQ")  # of the header, of the items that follow it, and of all items
MAX_PACKED = 16 << 20
WITHDRAW_SECONDS = 0.3

_SMALL = 64 << 10  # such an object is taken before recv is called
_MAX_HELD = 32 << 20  # of objects that were taken so, unless there is only one
_CROSSED_SECONDS = 0.05  # for a recv to come, which would spare the copy
_MAX_REASON = 1000


@dataclass(eq=False)
class Offer:
    version: int
    number: int
    body: bytes
    arrived: float = field(default_factory=time.monotonic)
    claimed: bool = False

    def sizes(self) -> tuple[int, ...]:
        return SIZES.unpack_from(self.body.ljust(SIZES.size))

    def cost(self) -> int:
        """Returns about how much memory it takes to hold: a tree is many times its header."""
        header, _, total = self.sizes()
        return total + 16 * header + 1024


@dataclass(eq=False)
class _Held:
    """An object in this end's memory, or why it was refused."""

    tree: Any
    cost: int
    refusal: Exception | None = None


class _Refusal(Exception):
    """Ends an object for good, and the sender is told. After any other failure the object stays."""

    def __init__(self, cause: Exception) -> None:
        self.cause = cause


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except AbortedError:
        raise
    except (Error, MemoryError, ValueError) as error:
        raise _Refusal(error) from None


class Receiver:
    def __init__(self, engine: Handle, inbox: Inbox, max_bytes: int) -> None:
        self.worker = Worker()
        self._engine, self._inbox, self._max_bytes = engine, inbox, max_bytes
        self._offer: Offer | None = None  # which comes after all that is held
        self._taking = False  # an offer is on its way to _held
        self._held: deque[_Held] = deque()
        self._held_cost = 0

    # What the peer says.

    def offered(self, offer: Offer) -> None:
        with self._inbox.lock:
            self._offer = offer
            header, _, total = offer.sizes()
            now = header + total <= _SMALL and self._claim_ahead(offer)
            self._inbox.changed.notify_all()
        if now:
            self.take_ahead(offer, Cancel())

    def withdrawn(self, number: int) -> None:
        with self._inbox.lock:
            self._offer = None
            told = self._inbox.tell(message(Say.WITHDRAWN, number))  # behind any other answer to it
        self._inbox.await_told(told)

    # Objects that are taken before recv is called.

    def _claim_ahead(self, offer: Offer) -> bool:
        if offer.claimed or self._taking or self._held and self._held_cost + offer.cost() > _MAX_HELD:
            return False
        offer.claimed = self._taking = True
        return True

    def claim_crossed(self) -> tuple[Offer | None, float | None]:
        """Returns an offer that no recv has come for, or else when to ask again. The lock is held."""
        offer = self._offer
        if offer is None or offer.claimed:
            return None, None
        wait = offer.arrived + _CROSSED_SECONDS - time.monotonic()
        if wait > 0 or self.worker.busy():
            return None, wait if wait > 0 else _CROSSED_SECONDS
        return offer if self._claim_ahead(offer) else None, None

    def take_ahead(self, offer: Offer, cancel: Cancel) -> None:
        held = None
        try:
            tree = self._read_tree(offer, cancel)
            with _refusing():
                self._check_limit(offer.sizes()[2])
                self._localize(tree, cancel)
            if self._answer(offer, None, cancel):
                held = _Held(tree, offer.cost())
        except _Refusal as refusal:
            if self._answer(offer, refusal.cause, cancel):
                held = _Held(None, MAX_NOTICE, refusal.cause.with_traceback(None))
        finally:
            with self._inbox.lock:
                if held:
                    self._held.append(held)
                    self._held_cost += held.cost
                offer.claimed = self._taking = False
                self._inbox.changed.notify_all()

    def put_back(self, value: object) -> None:
        """Keeps a copy of what recv returned just as its caller gave up."""
        tree = _tree.describe(value)
        self._localize(tree, Cancel())
        with self._inbox.lock:
            self._held.appendleft(_Held(tree, 0))
            self._inbox.changed.notify_all()

    def _localize(self, tree: Any, cancel: Cancel) -> None:
        items = list(_tree.items(tree))
        _, memory = _span.new_bytes(sum(item.size for item in items))
        moves, at = [], 0
        for item in items:
            moves.append((item.source, memory.part(at, item.size)))
            item.source, at = moves[-1][1], at + item.size
        self._fill(moves, cancel)

    # recv.

    def recv(self, into: Any, cancel: Cancel) -> Any:
        while True:
            source = self._next(cancel)
            if isinstance(source, _Held):
                return self._recv_held(source, into, cancel)
            try:
                landing = self._land(self._read_tree(source, cancel), into, cancel)
                if self._answer(source, None, cancel):
                    return landing.result()
            except _Refusal as refusal:
                if self._answer(source, refusal.cause, cancel):
                    raise refusal.cause from None
            finally:
                with self._inbox.lock:
                    source.claimed = False
                    self._inbox.changed.notify_all()

    def _next(self, cancel: Cancel) -> _Held | Offer:
        with self._inbox.lock:
            while True:
                self._inbox.check_open()
                if self._held:
                    return self._held[0]
                if self._taking:  # it may have arrived, even if the peer has ended since
                    cancel.check()
                    self._inbox.changed.wait()
                elif self._offer:
                    self._offer.claimed = True
                    return self._offer
                else:
                    self._inbox.wait(cancel)

    def _recv_held(self, held: _Held, into: Any, cancel: Cancel) -> Any:
        refusal = held.refusal
        try:
            value = None if refusal else self._land(held.tree, into, cancel).result()
        except _Refusal as refused:
            if isinstance(refusal := refused.cause, MemoryError):  # the sender believes that it has arrived
                raise refusal from None
        with self._inbox.lock:
            self._held.remove(held)
            self._held_cost -= held.cost
            self._inbox.changed.notify_all()
        if refusal:
            raise refusal
        return value

    def _land(self, tree: Any, into: Any, cancel: Cancel) -> Landing:
        landing = Landing(tree, into)
        with _refusing():
            self._check_limit(landing.new_bytes)
            targets = landing.allocate()
        self._fill([(item.source, to) for item, to in targets], cancel)
        landing.scatter()
        return landing

    def _check_limit(self, size: int) -> None:
        if size > self._max_bytes:
            raise TooLargeError(
                f"the object needs {size} bytes of new memory, and the receiver's max_bytes is {self._max_bytes}; "
                "raise that, or receive it with into"
            )

    def _read_tree(self, offer: Offer, cancel: Cancel) -> Any:
        with _refusing():
            if offer.version != VERSION:
                raise ProtocolError(f"the object has version {offer.version}, and the receiver reads {VERSION}; upgrade")
            if len(offer.body) < SIZES.size:
                raise ProtocolError("the object's offer is too short")
            (header, packed, total), body = offer.sizes(), offer.body[SIZES.size :]
            if header > _header.MAX_HEADER or packed > MAX_PACKED:
                raise TooLargeError(f"the object's header is over the limit of {_header.MAX_HEADER} bytes")
            if PREFIX.size + SIZES.size + header + packed > MAX_NOTICE:
                remote = Remote.from_bytes(body)
                body, room = _span.new_bytes(header + packed)
                self._fill([(remote, room)], cancel)
            if len(body) != header + packed:
                raise ProtocolError("the object's offer has the wrong size")
            tree = _header.decode(body[:header], _span.of_buffer(body).part(header, packed))
            if total != sum(item.size for item in _tree.items(tree)):
                raise ProtocolError("the object's items do not add up to the size that was announced")
            return tree

    def _fill(self, moves: list[tuple[Span | Remote, Span]], cancel: Cancel) -> None:
        with contextlib.ExitStack() as regions:
            reads = []
            for source, to in moves:
                if isinstance(source, Span):
                    _span.copy(to, source)
                else:
                    cancel.check()
                    reads.append((regions.enter_context(Region(self._engine, to, Access.LOCAL_ONLY)), source))
            if reads:
                pieces = Pieces(reads)
                pieces.before_read()
                with _refusing():
                    call("bulk_read", self._inbox.peer, *pieces.arguments, None, 0, FOREVER, cancel)
                pieces.after_read()

    def _answer(self, offer: Offer, refusal: Exception | None, cancel: Cancel) -> bool:
        """Reports whether the object counts. One that its sender has withdrawn does not, even if it has been read."""
        say = Say.TAKEN if refusal is None else Say.TOO_LARGE if isinstance(refusal, TooLargeError) else Say.REFUSED
        why = "" if refusal is None else str(refusal) or type(refusal).__name__
        with self._inbox.lock:
            if isinstance(refusal, AccessError):  # the sender's regions may have closed before its word has been read
                self._inbox.changed.wait_for(lambda: self._offer is not offer, WITHDRAW_SECONDS)
            if self._offer is not offer:
                return False
            self._offer = None
            told = self._inbox.tell(message(say, offer.number, why.encode(errors="replace")[:_MAX_REASON]))
        self._inbox.await_told(told, cancel)  # the program may close the peer as soon as recv returns
        return True
