"""Engines, and the ways to get a peer."""

import ctypes
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypedDict, Unpack

from . import _native, _region
from ._errors import InvalidError
from ._future import Future
from ._native import FOREVER, Handle, call, text
from ._peer import Peer
from ._region import Access, Region
from ._worker import Cancel, Job, Worker


@dataclass(frozen=True)
class Route:
    """One way to a peer. local_address or device chooses this end's NIC; by default address does."""

    address: str
    local_address: str = ""
    device: str = ""


class Options(TypedDict, total=False):
    """The keywords of Engine, which listen and connect take too."""

    key: bytes | None
    key_file: str | os.PathLike[str] | None
    max_bytes: int | None
    peer_timeout: float
    conns_per_link: int
    provider: str
    device: str
    wire: str
    local_address: str
    mtu: int
    traffic_class: int
    partition_key: int
    service_level: int


class Engine:
    """Memory that is registered once for several peers. Each peer can use any Remote that it knows."""

    def __init__(
        self,
        *,
        key: bytes | None = None,
        key_file: str | os.PathLike[str] | None = None,
        max_bytes: int | None = None,
        peer_timeout: float = 10.0,
        conns_per_link: int = 0,
        provider: str = "auto",
        device: str = "",
        wire: str = "auto",
        local_address: str = "",
        mtu: int = 0,
        traffic_class: int = 0,
        partition_key: int = 0,
        service_level: int = 0,
    ) -> None:
        """docs/python.md describes the keywords."""
        if key is not None and (not isinstance(key, bytes) or len(key) != _native.KEY_SIZE):
            raise InvalidError(f"a key is {_native.KEY_SIZE} random bytes, as from secrets.token_bytes; never a password")
        if not 0.1 <= peer_timeout <= 1e9:
            raise InvalidError(f"peer_timeout is {peer_timeout}; give seconds, and at least 0.1")
        if not 0 <= conns_per_link <= 8:
            raise InvalidError(f"conns_per_link is {conns_per_link}; use 1 to 8")
        if max_bytes is None:
            max_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        elif not max_bytes >= 0:
            raise InvalidError(f"max_bytes is {max_bytes}; give a number of bytes")
        numbers = {"mtu": mtu, "traffic_class": traffic_class, "partition_key": partition_key, "service_level": service_level}
        for name, number in numbers.items():
            if not 0 <= number < 1 << 32:  # ctypes would cut it short, and the library checks the rest
                raise InvalidError(f"{name} is {number}, which is out of range")
        connection = _native.Options(
            struct_size=ctypes.sizeof(_native.Options),
            provider=text(provider),
            device=text(device),
            wire=text(wire),
            peer_timeout_us=round(peer_timeout * 1e6),
            key_file=None if key_file is None else text(os.fspath(key_file)),
            key=key,
            local_addr=text(local_address),
            **numbers,
        )
        options = _native.BulkOptions(ctypes.sizeof(_native.BulkOptions), ctypes.pointer(connection), conns_per_link)
        # At exit its peers are told, and it lets go of memory before Python frees that.
        self._handle = Handle(close_at_exit=True)
        self._max_bytes = max_bytes
        call("bulk_new", ctypes.byref(options), self._handle.out)

    def listen(self, address: str = ":7174") -> "Listener":
        """Listens at [HOST][:PORT]. Port 0 picks a free one. With no host, peers get every NIC that they can reach."""
        return Listener(self, address)

    def connect(self, address: str | Sequence[str | Route], *, timeout: float | None = None) -> Peer:
        """Connects to HOST[:PORT], and finds the other links. Given a list, it uses those links and no others."""
        return self._connect(address)._run(timeout)

    def start_connect(self, address: str | Sequence[str | Route]) -> Future[Peer]:
        """Is connect without the wait."""
        return self._connect(address)._start()

    def _connect(self, address: str | Sequence[str | Route]) -> Job[Peer]:
        dial: tuple[Any, ...]
        if isinstance(address, str):
            dial = ("bulk_dial", self._handle, text(address))
        else:
            routes = [route if isinstance(route, Route) else Route(route) for route in address]
            native = [_native.Route(text(r.address), text(r.local_address), text(r.device)) for r in routes]
            array = (_native.Route * len(native))(*native)
            dial = ("bulk_dial_routes", self._handle, array, len(array))

        def work(cancel: Cancel) -> Peer:
            handle = Handle()
            call(*dial, FOREVER, cancel, handle.out)
            return Peer(self, handle)

        return Job(Worker(), work, put_back=Peer.close)

    def register(self, memory: Any, access: Access = Access.LOCAL_ONLY) -> Region:
        """Makes a region of a contiguous buffer, array or tensor. That is slow on a card, so reuse it."""
        return _region.register(self._handle, memory, access)

    def close(self) -> None:
        """Ends the engine's listeners and peers, and makes its regions unreachable."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Listener:
    """Accepts peers. Its address is HOST:PORT."""

    address: str
    engine: Engine

    def __init__(self, engine: Engine, address: str) -> None:
        self._handle = Handle()
        self.engine = engine
        call("bulk_listen", engine._handle, text(address), self._handle.out)
        self.address = self._handle.info().local_addr.decode()
        self._worker = Worker()
        self._returned: deque[Peer] = deque()  # accepted just as their caller gave up

    def accept(self, *, timeout: float | None = None) -> Peer:
        """Returns the next peer."""
        return self._accept()._run(timeout)

    def start_accept(self) -> Future[Peer]:
        """Is accept without the wait."""
        return self._accept()._start()

    def _accept(self) -> Job[Peer]:
        def work(cancel: Cancel) -> Peer:
            if self._returned:
                return self._returned.popleft()
            handle = Handle()
            try:
                call("bulk_accept", self._handle, 0, 0, handle.out)  # even with a timeout of 0
            except TimeoutError:
                pass
            if not handle.number:
                call("bulk_accept", self._handle, FOREVER, cancel, handle.out)
            return Peer(self.engine, handle)

        return Job(self._worker, work, put_back=self._returned.append)

    def close(self) -> None:
        """Refuses new peers. Those that it has accepted stay open."""
        self._handle.close()
        self._returned.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<verbena.Listener {self.address}>"


def listen(address: str = ":7174", **options: Unpack[Options]) -> Listener:
    """Is Engine.listen, on an engine of its own."""
    return Engine(**options).listen(address)


def connect(address: str | Sequence[str | Route], *, timeout: float | None = None, **options: Unpack[Options]) -> Peer:
    """Is Engine.connect, on an engine of its own."""
    return Engine(**options).connect(address, timeout=timeout)
