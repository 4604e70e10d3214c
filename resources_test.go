package verbena_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestNoAllocations(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		const size = 20_000
		client, server := pair(t, base, base)
		ctx := expect.Within(t, patience)
		local, remote := alloc(t, client, size, verbena.LocalOnly), offer(t, server, size)
		ops := []verbena.Op{
			{Kind: verbena.OpWrite, Local: local.Slice(0, 100), More: []verbena.Slice{local.Slice(100, 100)}, Remote: remote},
			{Kind: verbena.OpRead, Local: local.Slice(200, 5000), Remote: remote},
		}
		done, message := make([]verbena.Completion, len(ops)), make([]byte, 100)

		for name, operation := range map[string]func(){
			"Post and Wait": func() {
				expect.OK(t, expect.ErrOf(client.Post(ops)))
				for left := len(ops); left > 0; {
					n, err := client.Wait(ctx, done)
					expect.OK(t, err)
					left -= n
				}
			},
			"Send and Recv": func() {
				expect.OK(t, client.Send(ctx, message))
				expect.OK(t, expect.ErrOf(server.Recv(ctx, message)))
			},
			"Write":    func() { expect.OK(t, client.Write(ctx, local.Slice(0, size), remote)) },
			"FetchAdd": func() { expect.OK(t, expect.ErrOf(client.FetchAdd(ctx, remote, 1))) },
		} {
			for range 100 { // queues grow to their working size
				operation()
			}
			if n := testing.AllocsPerRun(200, operation); n != 0 {
				t.Errorf("%s: %v allocations, want 0", name, n)
			}
		}
	})
}

// countDescriptors counts sockets, and what polls them.
func countDescriptors(t *testing.T) (n int) {
	descriptors, err := os.ReadDir("/proc/self/fd")
	expect.OK(t, err)
	for _, d := range descriptors {
		if target, _ := os.Readlink("/proc/self/fd/" + d.Name()); strings.HasPrefix(target, "socket:") || strings.HasPrefix(target, "anon_inode:[event") {
			n++
		}
	}
	return n
}

func TestNothingLeaks(t *testing.T) {
	host := ownHost(t)
	udpSocket(t, anyPort) // the runtime opens its own poller for the first socket, and keeps it
	goroutines, descriptors := goleak.IgnoreCurrent(), countDescriptors(t)
	for _, wire := range []verbena.Wire{verbena.WireAuto, verbena.WireIWARP, verbena.WireDirect, verbena.WireRoCE} {
		t.Run(string(wire), func(t *testing.T) {
			cfg := on(wire)
			ln := listen(t, cfg, host+":0")
			address := ln.Addr().String()
			exchange(t, dial(t, cfg, address), accept(t, ln))

			client, server := dial(t, cfg, address), accept(t, ln)
			expect.Err(t, expect.ErrOf(client.FetchAdd(t.Context(), verbena.Remote{Len: 8}, 1)), verbena.ErrAccess)
			expect.Err(t, ending(t, server), verbena.ErrAccess)

			dial(t, cfg, address) // never accepted
			expect.Err(t, expect.ErrOf(cfg.Listen(address)), verbena.ErrAddrInUse)
			expect.Err(t, expect.ErrOf(cfg.Dial(expect.Within(t, 0), address)), context.DeadlineExceeded)

			rejecting := on(wire)
			rejecting.Setup = func(*verbena.Conn) error { return &verbena.RejectedError{} }
			ln = listen(t, rejecting, host+":0")
			wantRejection(t, expect.ErrOf(cfg.Dial(t.Context(), ln.Addr().String())), "")
			expect.OK(t, ln.Close())
			expect.Err(t, expect.ErrOf(cfg.Dial(t.Context(), ln.Addr().String())), verbena.ErrRefused)
		})
	}
	expect.Eventually(t, "the descriptors are closed", func() bool { return countDescriptors(t) <= descriptors })
	goleak.VerifyNone(t, goroutines)
}

func TestClosedRegionsAreCollected(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		const size = 1 << 20
		client, server := pair(t, base, base)
		useOnce := func() (ours, theirs weak.Pointer[byte]) {
			local, target := alloc(t, client, size, verbena.LocalOnly), alloc(t, server, size, everyRight)
			remote, err := server.Remote(target)
			expect.OK(t, err)
			expect.OK(t, client.Write(t.Context(), local.Slice(0, size), remote))
			expect.OK(t, client.Read(t.Context(), local.Slice(0, size), remote))
			expect.OK(t, local.Close())
			expect.OK(t, target.Close())
			return weak.Make(&local.Bytes()[0]), weak.Make(&target.Bytes()[0])
		}
		ours, theirs := useOnce()
		runtime.GC()
		if ours.Value() != nil || theirs.Value() != nil {
			t.Errorf("an open connection keeps closed regions alive: local %v, remote %v", ours.Value() != nil, theirs.Value() != nil)
		}
	})
}

// Go keeps a stopped timer, and all that it points to, until about when it would have fired.
func TestClosedConnectionsAreCollected(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		ln := listen(t, base, anyPort)
		cfg := base
		cfg.PeerTimeout = time.Hour
		client := expect.Value(cfg.Dial(t.Context(), ln.Addr().String()))(t)
		server := expect.Value(ln.Accept(t.Context()))(t)
		expect.OK(t, errors.Join(client.Close(), server.Close()))
		ours, theirs := weak.Make(client), weak.Make(server)
		expect.Eventually(t, "both ends are collected", func() bool {
			runtime.GC()
			return ours.Value() == nil && theirs.Value() == nil
		})
	})
}
