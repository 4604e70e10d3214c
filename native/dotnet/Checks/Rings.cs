using System.Runtime.CompilerServices;
using Verbena;

static partial class Checks
{
    static void Keys()
    {
        byte[] key = System.Security.Cryptography.RandomNumberGenerator.GetBytes(32);
        string file = Path.GetTempFileName(); // which only its owner can read
        File.WriteAllText(file, Convert.ToHexString(key) + "\r\n");
        using var listener = Listener.Listen(Loopback, new ConnectionOptions { KeyFile = file });
        File.Delete(file);
        string address = listener.LocalEndPoint.ToString();
        Throws<ArgumentException>(() => Connection.Dial(address, new ConnectionOptions { Key = [] }));
        Fails(ErrorCode.Auth, "different keys", () => Connection.Dial(address, new ConnectionOptions { Key = new byte[32] }));
        var from = System.Net.IPAddress.Parse("127.0.0.2");
        using var connection = Connection.Dial(address, new ConnectionOptions { Key = key, LocalAddress = from });
        Want(connection.Info.Encrypted && from.Equals(connection.Info.LocalEndPoint?.Address));
    }

    public static void Misuse()
    {
        Keys();
        var (a, b) = RingPair(Plain);
        Slot slot = a.Acquire();
        Fails(ErrorCode.TooLarge, "4097 bytes", () => slot.Publish(FrameSize + 1));
        Throws<ArgumentOutOfRangeException>(() => slot.Publish(-1));
        slot.Publish(3);
        Fails(ErrorCode.Handle, "not held", () => slot.Publish(3));
        slot = a.Acquire();
        slot.Discard();
        Fails(ErrorCode.Handle, "not held", slot.Discard);

        Frame frame = b.Recv();
        Want(frame is { Length: 3, Seq: 0, DevicePointer: 0 });
        Fails(ErrorCode.Invalid, "host memory", () => frame.ReleaseAfter(0));
        frame.Release();
        Fails(ErrorCode.Handle, "released already", frame.Release);
        frame.Dispose();
        default(Frame).Dispose();
        Throws<InvalidOperationException>(() => default(Frame).Release());

        for (int i = 0; i < 100; i++) // more than there are, so Dispose must give them back
            a.Acquire().Dispose();
        Want(a.Info.RemoteEndPoint.Equals(b.Info.LocalEndPoint) && a.Info is { Provider: "soft", Wire: "iwarp" });
        Want(a.Info is { Atomics: true, Immediates: true, Reads: true, ConfirmsDelivery: true, WaitsForReceiver: true });
        a.Close();
        a.Dispose();
        Throws<ObjectDisposedException>(() => a.Acquire());
        Fails(ErrorCode.End, "ended", () => b.Recv());

        using var listener = RingListener.Listen(Loopback, Plain);
        string address = listener.LocalEndPoint.ToString();
        Fails(ErrorCode.Rejected, "8192", () => Ring.Dial(address, Plain with { SendSize = 8192 }));
        Fails(ErrorCode.Invalid, "SendSize", () => Ring.Dial(address, new RingOptions()));
        Fails(ErrorCode.Invalid, "é", () => Ring.Dial(address, Plain with { Connection = new() { Provider = "é" } }));
        Fails(ErrorCode.AddrInUse, "in use", () => RingListener.Listen(address, Plain));
        Throws<ArgumentException>(() => Ring.Dial(address + "\0x", Plain));
    }

    public static void Dropping()
    {
        var (a, b) = RingPair(Plain with { DropOldest = true }, Plain);
        for (int i = 0; i < 200; i++)
            Send(a, (byte)i);
        ulong counted = 0, dropped = 0;
        while (counted < 200)
        {
            using Frame frame = b.Recv();
            (counted, dropped) = (counted + frame.Dropped + 1, dropped + frame.Dropped);
            Want(frame.Seq == counted - 1 && !frame.Span.ContainsAnyExcept((byte)frame.Seq));
        }
        Want(dropped > 0);
    }

    public static void Waits()
    {
        foreach (bool busy in new[] { false, true })
        {
            var (a, b) = RingPair(Plain with { BusyPoll = busy });
            Want(!b.TryRecv(TimeSpan.Zero, out _) && !b.TryRecv(Moment, out _));
            using var soon = new CancellationTokenSource(Moment);
            Want(Throws<OperationCanceledException>(() => b.Recv(soon.Token)).CancellationToken == soon.Token);

            Send(a, 1);
            Throws<OperationCanceledException>(() => b.Recv(soon.Token));
            Expect(b, 1, new CancellationTokenSource().Token); // on the same thread, and nothing was lost

            Throws<OperationCanceledException>(() => a.Acquire(soon.Token)); // though there is room
            for (int slots = 8; slots > 0; slots--)
                a.Acquire();
            Want(!a.TryAcquire(Moment, out _));
            Throws<OperationCanceledException>(() => a.Acquire(new CancellationTokenSource(Moment).Token));

            Task waiting = OnThread(() => Throws<ObjectDisposedException>(() => b.Recv()));
            Thread.Sleep(Moment);
            b.Dispose();
            waiting.Wait();
            a.Dispose();
        }
        using var listener = RingListener.Listen(Loopback, Plain);
        Throws<OperationCanceledException>(() => listener.Accept(new CancellationTokenSource(Moment).Token));
    }

    public static void NoGarbage()
    {
        var (a, b) = RingPair(Plain);
        CancellationToken token = new CancellationTokenSource().Token;
        long Exchange(int frames)
        {
            long before = GC.GetAllocatedBytesForCurrentThread();
            for (int i = 0; i < frames; i++)
            {
                Send(a, (byte)i, token);
                Expect(b, (byte)i, token);
                Want(!b.TryRecv(TimeSpan.Zero, out _, token));
            }
            return GC.GetAllocatedBytesForCurrentThread() - before;
        }
        Exchange(10);
        Want(Exchange(2000) == 0);
    }

    public static void SpansOutliveRings()
    {
        Span<byte> span = SpanOfDisposedRing(out WeakReference ring);
        for (int i = 0; i < 5; i++)
        {
            GC.Collect(GC.MaxGeneration, GCCollectionMode.Aggressive, blocking: true, compacting: true);
            GC.AllocateArray<byte>(8 << 20, pinned: true).AsSpan().Fill(0xff);
        }
        Want(!ring.IsAlive);
        Want(span.Length == 1 << 20 && !span.ContainsAnyExcept((byte)7));
        span.Clear();

        // And with no span left, the memory goes.
        long before = GC.GetTotalMemory(true);
        for (int i = 0; i < 5; i++)
            SpanOfDisposedRing(out _);
        Want(GC.GetTotalMemory(true) - before < 16 << 20);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static Span<byte> SpanOfDisposedRing(out WeakReference ring)
    {
        var (a, b) = RingPair(new RingOptions { SendSize = 1 << 20, RecvSize = 1 << 20, Slots = 2 });
        Send(a, 7);
        Frame frame = b.Recv();
        b.Dispose();
        a.Dispose();
        ring = new WeakReference(b);
        return frame.Span;
    }
}
