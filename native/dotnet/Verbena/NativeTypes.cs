using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

namespace Verbena;

// The structures of verbena.h, and the conversions that calls share.
internal static unsafe partial class Native
{
    [StructLayout(LayoutKind.Sequential)]
    public struct Options
    {
        public nuint StructSize;
        public nint Provider, Device, Wire;
        public long PeerTimeoutUs;
        public nuint MaxMessage;
        public uint Mtu, TrafficClass;
        public ulong Flags;
        public nint KeyFile, Key;
        public uint PartitionKey, ServiceLevel;
        public nint LocalAddr;

        public readonly void Free()
        {
            Marshal.FreeCoTaskMem(Provider);
            Marshal.FreeCoTaskMem(Device);
            Marshal.FreeCoTaskMem(Wire);
            Marshal.FreeCoTaskMem(KeyFile);
            Marshal.FreeCoTaskMem(Key);
            Marshal.FreeCoTaskMem(LocalAddr);
        }
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct RingOptions
    {
        public nuint StructSize, SendSize, RecvSize;
        public uint Slots, Flags;
        public Options* Connection;
        public ulong SendMemory, RecvMemory;
        public delegate* unmanaged<void*, nuint, void*> Allocate;
        public void* Deallocate, Context;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Info
    {
        public nuint StructSize;
        public fixed byte LocalAddr[80], RemoteAddr[80], Provider[16], Device[64], Wire[16];
        public nuint MaxMessage, Mtu;
        public ulong Features;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct GpuInfo
    {
        public nuint StructSize;
        public fixed byte Name[256], Why[1024];
        public uint Path, Flush;
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Slot
    {
        public ulong Id;
        public byte* Data;
        public ulong DevicePointer;
        public nuint Capacity;
        private fixed ulong reserved[2];
    }

    [StructLayout(LayoutKind.Sequential)]
    public struct Frame
    {
        public ulong Id;
        public byte* Data;
        public ulong DevicePointer;
        public nuint Size;
        public ulong Seq, Dropped;
        private fixed ulong reserved[2];
    }

    public static string Text(byte* utf8) => Marshal.PtrToStringUTF8((nint)utf8)!;

    public static nuint Count(long value, [CallerArgumentExpression(nameof(value))] string? name = null)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(value, name);
        return (nuint)value;
    }

    public static long Microseconds(TimeSpan timeout)
    {
        if (timeout == Timeout.InfiniteTimeSpan)
            return Forever;
        ArgumentOutOfRangeException.ThrowIfLessThan(timeout, TimeSpan.Zero);
        return timeout.Ticks / TimeSpan.TicksPerMicrosecond;
    }

    /// <summary>Refuses a NUL, at which C would cut the text short.</summary>
    public static string CString(string text, [CallerArgumentExpression(nameof(text))] string? name = null)
    {
        ArgumentNullException.ThrowIfNull(text, name);
        return text.Contains('\0') ? throw new ArgumentException("The text holds a NUL character.", name) : text;
    }

    /// <summary>Throws for a failure. It must run on the call's thread, which has the message.</summary>
    public static void Check(ErrorCode code, CancellationToken token = default)
    {
        if (code != ErrorCode.None)
            throw Failure(code, token);
    }

    /// <summary>Like <see cref="Check"/>, but a timeout is false.</summary>
    public static bool InTime(ErrorCode code, CancellationToken token)
    {
        if (code == ErrorCode.Timeout)
            return false;
        Check(code, token);
        return true;
    }

    private static Exception Failure(ErrorCode code, CancellationToken token)
    {
        string message = Text(verbena_last_error());
        return code switch
        {
            ErrorCode.Canceled => new OperationCanceledException(message, token),
            ErrorCode.Closed => new ObjectDisposedException(null, message),
            _ => new VerbenaException(code, message),
        };
    }
}
