using System.Runtime.InteropServices;

namespace Verbena;

/// <summary>What the peer may do to a region.</summary>
[Flags]
public enum Access : uint
{
    /// <summary>Nothing: it serves this end's own operations.</summary>
    LocalOnly = 0,
    /// <summary>Read it.</summary>
    RemoteRead = 1,
    /// <summary>Write it.</summary>
    RemoteWrite = 2,
    /// <summary>Use atomics on it.</summary>
    RemoteAtomic = 4,
    /// <summary>For memory that this end's reads fill. On iWARP cards that takes RemoteWrite, and elsewhere nothing.</summary>
    ReadTarget = 16,
}

/// <summary>Names a region to the peer. Its bytes are the same in C and in Go.</summary>
[StructLayout(LayoutKind.Sequential, Size = Size)]
public readonly struct Remote
{
    /// <summary>How many bytes it takes in a message.</summary>
    public const int Size = 20;

    private readonly Bytes bytes;

    /// <summary>Reads one from the start of a message.</summary>
    public static Remote FromBytes(ReadOnlySpan<byte> message) => MemoryMarshal.Read<Remote>(message);

    /// <summary>Returns the bytes to send to the peer.</summary>
    public byte[] ToBytes() => ((ReadOnlySpan<byte>)bytes).ToArray();

    [System.Runtime.CompilerServices.InlineArray(Size)]
    private struct Bytes
    {
        private byte element;
    }
}

/// <summary>Memory for one-sided operations, on the host or a GPU. Dispose of it as well as of its connection.</summary>
public sealed unsafe class Region : Resource
{
    private readonly PinnedMemory? memory;

    internal Region(ulong handle, long length, PinnedMemory? memory, ulong devicePointer) : base(handle)
    {
        this.memory = memory;
        Length = length;
        DevicePointer = devicePointer;
    }

    /// <summary>The region's size in bytes.</summary>
    public long Length { get; }

    /// <summary>The region's bytes, which stay readable after it is closed.</summary>
    /// <exception cref="InvalidOperationException">The region is on a GPU.</exception>
    public Span<byte> Span => memory is null ? throw Gpu.NoSpan() : memory.Slice(memory.Start, (int)Length);

    /// <summary>The region's address for CUDA code, or zero if it is in host memory.</summary>
    public ulong DevicePointer { get; }

    /// <summary>What the peer needs to reach the region.</summary>
    public Remote Remote
    {
        get
        {
            Remote remote;
            Native.Check(Native.verbena_get_remote(Handle, &remote));
            return remote;
        }
    }

    /// <summary>Copies to the peer, and returns when the bytes have landed. The peer is not told.</summary>
    /// <remarks>RDMA cannot withdraw an operation. Once cancelled it gets one more second, and then the connection fails.</remarks>
    public void Write(long offset, Remote to, long remoteOffset, long length, CancellationToken cancellationToken = default)
    {
        using var cancel = new Cancellation(cancellationToken);
        Native.Check(
            Native.verbena_write(Handle, Native.Count(offset), &to, Native.Count(remoteOffset), Native.Count(length), Native.Forever, cancel.Handle),
            cancellationToken);
    }

    /// <summary>Copies from the peer.</summary>
    /// <remarks>Cancellation is as for <see cref="Write"/>.</remarks>
    public void Read(long offset, Remote from, long remoteOffset, long length, CancellationToken cancellationToken = default)
    {
        using var cancel = new Cancellation(cancellationToken);
        Native.Check(
            Native.verbena_read(Handle, Native.Count(offset), &from, Native.Count(remoteOffset), Native.Count(length), Native.Forever, cancel.Handle),
            cancellationToken);
    }

    /// <summary>On a GPU, makes what the network wrote visible to kernels that are launched afterwards.</summary>
    public void Arrived(long offset, long length) =>
        Native.Check(Native.verbena_gpu_arrived(Handle, Native.Count(offset), Native.Count(length)));

    /// <summary>On a GPU, makes what finished kernels wrote ready for the network to read.</summary>
    public void Leaving(long offset, long length) =>
        Native.Check(Native.verbena_gpu_leaving(Handle, Native.Count(offset), Native.Count(length)));
}
