"""The exceptions. Each is also the built-in one that a program would catch for such a cause."""


class Error(Exception):
    """The base of Verbena's exceptions."""


class InvalidError(Error, ValueError):
    """An argument is wrong, or a destination does not fit."""


class TooLargeError(Error, ValueError):
    """An object or a notice exceeds a limit, at this end or the other."""


class ClosedError(Error):
    """This program has closed the object."""


class BusyError(Error):
    """A transfer uses the region, which stays open."""


class AbortedError(Error):
    """The future was cancelled."""


class PeerClosedError(Error, EOFError):
    """The other end has closed the peer."""


class PeerLostError(Error, ConnectionError):
    """Every link has been silent for peer_timeout, or the peer's program is gone."""


class RestartedError(PeerLostError):
    """The peer has restarted, or a Remote is from an earlier run of it."""


class RefusedError(Error, ConnectionRefusedError):
    """Nothing listens at the address."""


class RejectedError(Error):
    """The other end turned down the connection, or the object."""


class AuthError(Error, ConnectionError):
    """The keys differ, or the listener has none."""


class AddrInUseError(Error, OSError):
    """Another program holds the port."""


class AccessError(Error):
    """The peer's region is closed, or does not allow this."""


class ProtocolError(Error):
    """The two ends do not understand each other."""


class NoGPUError(Error):
    """There is no such GPU, or no NVIDIA driver."""


class ForkedError(Error, RuntimeError):
    """This process was forked after its parent began to use Verbena."""
