"""Moves bytes, arrays and tensors between machines, over every NIC, with RDMA cards or without.

listener = verbena.listen(":7174")      # on one machine
state = listener.accept().recv()

verbena.connect("node").send(state)     # on the other
"""

from ._engine import Engine, Listener, Options, Route, connect, listen
from ._errors import (
    AbortedError,
    AccessError,
    AddrInUseError,
    AuthError,
    BusyError,
    ClosedError,
    Error,
    ForkedError,
    InvalidError,
    NoGPUError,
    PeerClosedError,
    PeerLostError,
    ProtocolError,
    RefusedError,
    RejectedError,
    RestartedError,
    TooLargeError,
)
from ._future import Future
from ._native import KEY_SIZE, MAX_NOTICE
from ._peer import Link, Peer
from ._region import Access, Region, Remote, Slice
from ._transfer import Transfer

__all__ = [
    "KEY_SIZE",
    "MAX_NOTICE",
    "AbortedError",
    "Access",
    "AccessError",
    "AddrInUseError",
    "AuthError",
    "BusyError",
    "ClosedError",
    "Engine",
    "Error",
    "ForkedError",
    "Future",
    "InvalidError",
    "Link",
    "Listener",
    "NoGPUError",
    "Options",
    "Peer",
    "PeerClosedError",
    "PeerLostError",
    "ProtocolError",
    "RefusedError",
    "Region",
    "RejectedError",
    "Remote",
    "RestartedError",
    "Route",
    "Slice",
    "TooLargeError",
    "Transfer",
    "connect",
    "listen",
]
