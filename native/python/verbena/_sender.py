"""send: offer an object, and keep its memory readable until the peer has taken or refused it."""

import contextlib
from typing import Any

from . import _header, _span, _tree
from ._errors import AbortedError, ClosedError, PeerClosedError, PeerLostError, RejectedError, TooLargeError
from ._inbox import PREFIX, Inbox, Say, message
from ._native import FOREVER, MAX_NOTICE, Handle, call
from ._receiver import MAX_PACKED, SIZES, WITHDRAW_SECONDS, Receiver
from ._region import Access, Region, Remote
from ._span import Span
from ._worker import Cancel, Worker

_PACK_BELOW = 64 << 10  # copying so little is faster than registering it


class Sender:
    def __init__(self, engine: Handle, inbox: Inbox, receiver: Receiver) -> None:
        self.worker = Worker()
        self._engine, self._inbox, self._receiver = engine, inbox, receiver
        self._number = 0  # of the one object that is on offer
        self._answer: tuple[int, bytes] | None = None

    def answered(self, say: int, number: int, why: bytes) -> None:
        with self._inbox.lock:
            if number == self._number and self._answer is None:
                self._answer = say, why
                self._inbox.changed.notify_all()

    def send(self, tree: Any, cancel: Cancel) -> None:
        self._inbox.check_open()
        with contextlib.ExitStack() as regions:
            offer = self._prepare(tree, regions, cancel)
            with self._inbox.lock:
                self._number, self._answer = self._number + 1, None
            try:
                self._offer(message(Say.OFFER, self._number, offer), cancel)
                self._await_answer(cancel)
            except AbortedError:
                self._withdraw()
                if self._answer is None or self._answer[0] == Say.WITHDRAWN:
                    raise
        assert self._answer
        say, why = self._answer
        if say != Say.TAKEN:
            kind = TooLargeError if say == Say.TOO_LARGE else RejectedError
            raise kind(f"the peer refused the object: {why.decode(errors='replace')!r}")

    def _prepare(self, tree: Any, regions: contextlib.ExitStack, cancel: Cancel) -> bytes:
        def expose(span: Span) -> Remote:
            cancel.check()
            region = regions.enter_context(Region(self._engine, span._replace(read_only=True), Access.REMOTE_READ))
            region.leaving()
            return region.remote

        packed: list[Span] = []
        packed_size = total = 0
        for item in _tree.items(tree):
            assert isinstance(item.source, Span)
            total += item.size
            if item.size < _PACK_BELOW and packed_size + item.size <= MAX_PACKED:
                packed.append(item.source)
                packed_size += item.size
            else:
                item.source = expose(item.source)

        header = _header.encode(tree)
        body = header + bytes(packed_size)
        room, at = _span.of_buffer(body), len(header)
        for span in packed:
            _span.copy(room.part(at, span.size), span)
            at += span.size
        fits = PREFIX.size + SIZES.size + len(body) <= MAX_NOTICE
        return SIZES.pack(len(header), packed_size, total) + bytes(body if fits else expose(room))

    def _offer(self, notice: bytes, cancel: Cancel) -> None:
        # The peer may have answered before it ended, and the inbox knows.
        with contextlib.suppress(PeerClosedError, PeerLostError, ClosedError):
            call("bulk_notify", self._inbox.peer, notice, len(notice), FOREVER, cancel)

    def _await_answer(self, cancel: Cancel) -> None:
        """Meanwhile it takes what the peer offers, or two ends that both send first would wait for ever."""
        while True:
            with self._inbox.lock:
                if self._answer:
                    return
                offer, wait = self._receiver.claim_crossed()
                if offer is None:
                    self._inbox.wait(cancel, wait)
                    continue
            self._receiver.take_ahead(offer, cancel)
            cancel.check()

    def _withdraw(self) -> None:
        """Asks whether the peer has taken the object after all. The regions close only afterwards."""
        with self._inbox.lock:
            if self._answer is None and self._inbox.tell(message(Say.WITHDRAW, self._number)):
                self._inbox.changed.wait_for(lambda: self._answer, WITHDRAW_SECONDS)
