namespace Verbena;

/// <summary>
/// A failure that the library reports. Cancellation is an <see cref="OperationCanceledException"/>
/// instead, and use after closing an <see cref="ObjectDisposedException"/>.
/// </summary>
public sealed class VerbenaException : IOException
{
    internal VerbenaException(ErrorCode code, string message) : base(message) => Code = code;

    /// <summary>The kind of failure.</summary>
    public ErrorCode Code { get; }
}

/// <summary>The codes of verbena.h. Later versions may add some.</summary>
public enum ErrorCode
{
    /// <summary>No failure.</summary>
    None = 0,
    /// <summary>Only the message says what.</summary>
    Other = -1,
    /// <summary>A slot or frame is not held, as after it was given back.</summary>
    Handle = -2,
    /// <summary>Thrown as <see cref="ObjectDisposedException"/>.</summary>
    Closed = -3,
    /// <summary>An argument or option is wrong.</summary>
    Invalid = -4,
    /// <summary>A frame or message exceeds its limit or buffer.</summary>
    TooLarge = -5,
    /// <summary>Returned as false by the methods that take a timeout.</summary>
    Timeout = -6,
    /// <summary>Thrown as <see cref="OperationCanceledException"/>.</summary>
    Canceled = -7,
    /// <summary>The peer closed its ring; or closed its connection, or exited.</summary>
    End = -8,
    /// <summary>The peer is silent or gone, or gave up on what it had sent.</summary>
    PeerLost = -9,
    /// <summary>Nothing listens at the address.</summary>
    Refused = -10,
    /// <summary>The listener turned the connection down, as for frame sizes that do not fit.</summary>
    Rejected = -11,
    /// <summary>Another program holds the port.</summary>
    AddrInUse = -12,
    /// <summary>A one-sided operation had a wrong key, range or right.</summary>
    Access = -13,
    /// <summary>The two ends do not understand each other.</summary>
    Protocol = -14,
    /// <summary>The object is in use, and stays open.</summary>
    Busy = -15,
    /// <summary>Host memory could not be had, or locked.</summary>
    NoMemory = -16,
    /// <summary>There is no such GPU, or no NVIDIA driver.</summary>
    NoGpu = -17,
    /// <summary>The device or the native library cannot do this.</summary>
    Unsupported = -18,
    /// <summary>The process was forked after its parent's first call.</summary>
    Forked = -19,
    /// <summary>The keys differ, or the listener has none.</summary>
    Auth = -20,
}
