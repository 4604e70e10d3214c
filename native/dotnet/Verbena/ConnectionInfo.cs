using System.Net;

namespace Verbena;

/// <summary>Describes a connection.</summary>
public sealed record ConnectionInfo
{
    private const ulong AtomicsFlag = 1, ImmediatesFlag = 2, ReadsFlag = 4, ConfirmsDeliveryFlag = 8, WaitsForReceiverFlag = 16, EncryptedFlag = 32;

    internal unsafe ConnectionInfo(Native.Info info)
    {
        LocalEndPoint = LocalEndPointOf(info);
        RemoteEndPoint = IPEndPoint.Parse(Native.Text(info.RemoteAddr));
        Provider = Native.Text(info.Provider);
        Device = Native.Text(info.Device);
        Wire = Native.Text(info.Wire);
        MaxMessage = (int)info.MaxMessage;
        Mtu = (int)info.Mtu;
        Atomics = (info.Features & AtomicsFlag) != 0;
        Immediates = (info.Features & ImmediatesFlag) != 0;
        Reads = (info.Features & ReadsFlag) != 0;
        ConfirmsDelivery = (info.Features & ConfirmsDeliveryFlag) != 0;
        WaitsForReceiver = (info.Features & WaitsForReceiverFlag) != 0;
        Encrypted = (info.Features & EncryptedFlag) != 0;
    }

    /// <summary>This end's address.</summary>
    public IPEndPoint LocalEndPoint { get; }
    /// <summary>The peer's address.</summary>
    public IPEndPoint RemoteEndPoint { get; }
    /// <summary>"soft" or "verbs".</summary>
    public string Provider { get; }
    /// <summary>The RDMA device's name.</summary>
    public string Device { get; }
    /// <summary>"iwarp", "roce" or "direct" on the soft provider, and otherwise empty.</summary>
    public string Wire { get; }
    /// <summary>The most bytes in a message.</summary>
    public int MaxMessage { get; }
    /// <summary>The payload of a full packet, in bytes.</summary>
    public int Mtu { get; }
    /// <summary>Whether both ends have atomic operations.</summary>
    public bool Atomics { get; }
    /// <summary>Whether both ends have immediate data.</summary>
    public bool Immediates { get; }
    /// <summary>Whether this end can read the peer's memory.</summary>
    public bool Reads { get; }
    /// <summary>Whether a send or a write completes only when it has landed. Otherwise it completes when TCP has it.</summary>
    public bool ConfirmsDelivery { get; }
    /// <summary>Whether a message waits for the peer to post a receive. Otherwise one that finds none ends the connection.</summary>
    public bool WaitsForReceiver { get; }
    /// <summary>Whether the connection is inside TLS, by a key.</summary>
    public bool Encrypted { get; }

    internal static unsafe IPEndPoint LocalEndPointOf(Native.Info info) => IPEndPoint.Parse(Native.Text(info.LocalAddr));
}
