using System.Net;
using System.Runtime.InteropServices;

namespace Verbena;

/// <summary>Options for dialing and listening. Null or zero is a property's default.</summary>
public sealed record ConnectionOptions
{
    private const ulong ListenTcpFlag = 1, NoRoceFlag = 2;
    private const int KeySize = 32;

    /// <summary>"auto", "soft" or "verbs".</summary>
    public string? Provider { get; init; }
    /// <summary>The RDMA device, as "mlx5_0" or "mlx5_0:2". By default the address decides.</summary>
    public string? Device { get; init; }
    /// <summary>The address that a dial leaves from, which chooses the NIC. A listener must not have one.</summary>
    public IPAddress? LocalAddress { get; init; }
    /// <summary>The soft provider's protocol: "auto", "iwarp", "roce" or "direct".</summary>
    public string? Wire { get; init; }
    /// <summary>A file from "verbena keygen". It encrypts the connections, and admits only peers with the same key.</summary>
    public string? KeyFile { get; init; }
    /// <summary>In place of <see cref="KeyFile"/>: 32 random bytes, and never a password.</summary>
    public byte[]? Key { get; init; }
    /// <summary>A listener on the wire "auto" takes the TCP port of its number too, where any iWARP peer can reach it.</summary>
    public bool ListenTcp { get; init; }
    /// <summary>The wire "auto" leaves UDP 4791 alone, which one process per address can hold.</summary>
    public bool NoRoce { get; init; }
    /// <summary>How long the peer may be silent: 10 s by default, and at least 100 ms.</summary>
    public TimeSpan PeerTimeout { get; init; }
    /// <summary>The largest message, the same at both ends: 4 KiB by default, and at most 16 MiB.</summary>
    public int MaxMessage { get; init; }
    /// <summary>256, 512, 1024, 2048 or 4096. By default, the most that the path carries. Setting it keeps "auto" on UDP.</summary>
    public int Mtu { get; init; }
    /// <summary>DSCP times four.</summary>
    public byte TrafficClass { get; init; }
    /// <summary>Makes a dialer connect InfiniBand ports out of band, in this partition. By default, the first that they share.</summary>
    public ushort PartitionKey { get; init; }
    /// <summary>Makes a dialer connect InfiniBand ports out of band, on this service level: 0 to 15. By default, the other end's.</summary>
    public byte ServiceLevel { get; init; }

    /// <summary>The caller frees the result.</summary>
    internal static unsafe Native.Options ToNative(ConnectionOptions? options)
    {
        options ??= new ConnectionOptions();
        var native = new Native.Options
        {
            StructSize = (nuint)sizeof(Native.Options),
            PeerTimeoutUs = Native.Microseconds(options.PeerTimeout),
            MaxMessage = Native.Count(options.MaxMessage),
            Mtu = (uint)Native.Count(options.Mtu),
            TrafficClass = options.TrafficClass,
            PartitionKey = options.PartitionKey,
            ServiceLevel = options.ServiceLevel,
            Flags = (options.ListenTcp ? ListenTcpFlag : 0) | (options.NoRoce ? NoRoceFlag : 0),
        };
        string provider = Native.CString(options.Provider ?? ""), device = Native.CString(options.Device ?? ""),
            wire = Native.CString(options.Wire ?? "");
        string? keyFile = options.KeyFile is null ? null : Native.CString(options.KeyFile);
        if (options.Key is { } key)
        {
            if (key.Length != KeySize)
                throw new ArgumentException($"Key has {key.Length} bytes, and must have {KeySize} random ones", nameof(options));
            native.Key = Marshal.AllocCoTaskMem(KeySize);
            Marshal.Copy(key, 0, native.Key, KeySize);
        }
        native.KeyFile = Marshal.StringToCoTaskMemUTF8(keyFile);
        native.Provider = Marshal.StringToCoTaskMemUTF8(provider);
        native.Device = Marshal.StringToCoTaskMemUTF8(device);
        native.Wire = Marshal.StringToCoTaskMemUTF8(wire);
        native.LocalAddr = Marshal.StringToCoTaskMemUTF8(options.LocalAddress?.ToString());
        return native;
    }
}

/// <summary>Options for a ring. It needs a <see cref="SendSize"/>, a <see cref="RecvSize"/> or both.</summary>
public sealed record RingOptions
{
    private const uint DropOldestFlag = 1, BusyPollFlag = 2;

    /// <summary>The largest frame that this end sends: at most 1 GiB, and the peer's <see cref="RecvSize"/>.</summary>
    public int SendSize { get; init; }
    /// <summary>The largest frame that this end takes: at most 1 GiB.</summary>
    public int RecvSize { get; init; }
    /// <summary>How many frames this end has room for in each direction: 8 by default, and at most 64.</summary>
    public int Slots { get; init; }
    /// <summary>New frames replace those that the peer has not received, where acquiring would wait. It needs 3 slots.</summary>
    public bool DropOldest { get; init; }
    /// <summary>Waits poll and never sleep, which takes a core for each ring.</summary>
    public bool BusyPoll { get; init; }
    /// <summary>If set, slots to send are on this GPU, and have a device pointer in place of a span.</summary>
    public GpuMemory? SendMemory { get; init; }
    /// <summary>If set, frames arrive on this GPU, and have a device pointer in place of a span.</summary>
    public GpuMemory? RecvMemory { get; init; }
    /// <summary>The provider, the device and the peer's timeout.</summary>
    public ConnectionOptions? Connection { get; init; }

    /// <summary>Fills connection too, which the caller frees.</summary>
    internal unsafe Native.RingOptions ToNative(Native.Options* connection)
    {
        var native = new Native.RingOptions
        {
            StructSize = (nuint)sizeof(Native.RingOptions),
            SendSize = Native.Count(SendSize),
            RecvSize = Native.Count(RecvSize),
            Slots = (uint)Native.Count(Slots),
            Flags = (DropOldest ? DropOldestFlag : 0) | (BusyPoll ? BusyPollFlag : 0),
            Connection = connection,
            SendMemory = SendMemory?.Handle ?? 0,
            RecvMemory = RecvMemory?.Handle ?? 0,
            Allocate = &PinnedMemory.AllocateForRing,
        };
        *connection = ConnectionOptions.ToNative(Connection);
        return native;
    }
}
