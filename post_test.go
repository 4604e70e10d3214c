package verbena_test

import (
	"math"
	"slices"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// A mistake stops Post at that operation, holds no region, and leaves the connection usable.
func TestPostMistakes(t *testing.T) {
	type op = verbena.Op
	const write, read, add = verbena.OpWrite, verbena.OpRead, verbena.OpFetchAdd
	client, server := pair(t, direct(), direct())
	local, readOnly := alloc(t, client, 64, verbena.LocalOnly), alloc(t, client, 64, verbena.ReadOnly)
	closed := alloc(t, client, 64, verbena.LocalOnly)
	expect.OK(t, closed.Close())
	word, remote, foreign := local.Slice(0, 8), offer(t, server, 64), alloc(t, server, 64, verbena.LocalOnly)
	good := op{Kind: write, Local: word, Remote: remote}

	for _, test := range []struct {
		mention string
		op      op
	}{
		{"Kind(0)", op{}},
		{"Kind(99)", op{Kind: 99}},
		{"written", op{Kind: verbena.Written}},
		{"ended", op{Kind: verbena.Ended}},
		{"HasImm", op{Kind: read, HasImm: true, Local: word, Remote: remote}},
		{"HasImm", op{Kind: add, HasImm: true, Local: word, Remote: remote}},
		{"Config.Setup", op{Kind: verbena.OpRecv, Local: word}},
		{"outside a region", op{Kind: write, Local: local.Slice(57, 8), Remote: remote}},
		{"outside a region", op{Kind: write, Local: local.Slice(-1, 8), Remote: remote}},
		{"outside a region", op{Kind: write, Local: local.Slice(8, -1), Remote: remote}},
		{"outside a region", op{Kind: write, Local: local.Slice(math.MaxInt, 8), Remote: remote}},
		{"closed", op{Kind: write, Local: word, More: []verbena.Slice{closed.Slice(0, 8)}, Remote: remote}},
		{"Config.Domain", op{Kind: write, Local: foreign.Slice(0, 8), Remote: remote}},
		{"ReadOnly", op{Kind: read, Local: readOnly.Slice(0, 8), Remote: remote}},
		{"5 slices", op{Kind: write, Local: word, More: slices.Repeat([]verbena.Slice{word}, 4), Remote: remote}},
		{"remote memory has 7", op{Kind: write, Local: word, Remote: remote.Slice(0, 7)}},
		{"Remote.Slice", op{Kind: write, Remote: remote.Slice(60, 8)}},
		{"8 bytes", op{Kind: add, Local: local.Slice(0, 4), Remote: remote}},
		{"8 bytes", op{Kind: add, Local: local.Slice(0, 4), More: []verbena.Slice{local.Slice(4, 4)}, Remote: remote}},
		{"multiple of 8", op{Kind: add, Local: word, Remote: remote.Slice(4, 8)}},
	} {
		n, err := client.Post([]op{good, test.op, good})
		expect.Err(t, err, verbena.ErrInvalid, test.mention)
		if n != 1 {
			t.Fatalf("%s: Post started %d operations, want 1", test.mention, n)
		}
		done := make([]verbena.Completion, 3)
		if n, err := client.Wait(expect.Within(t, patience), done); n != 1 || err != nil || done[0].Err != nil {
			t.Fatalf("%s: Wait gave %+v, %v", test.mention, done[:n], err)
		}
	}
	expect.OK(t, local.Close())
	expect.OK(t, readOnly.Close())
	exchange(t, client, server)
}

func TestTransferLimit(t *testing.T) {
	client, server := pair(t, direct(), direct())
	beyond := alloc(t, client, 1, verbena.LocalOnly).Slice(0, client.Info().MaxTransfer+1)
	expect.Err(t, client.Write(t.Context(), beyond, offer(t, server, 1)), verbena.ErrTooLarge, "split it")
}

func TestEmptyBatches(t *testing.T) {
	client, _ := pair(t, direct(), direct())
	expect.OK(t, expect.ErrOf(client.Post(nil)))
	expect.OK(t, expect.ErrOf(client.Poll(nil)))
	expect.Err(t, expect.ErrOf(client.Wait(t.Context(), nil)), verbena.ErrInvalid)
	expect.Err(t, expect.ErrOf(new(verbena.Queue).Wait(t.Context(), nil)), verbena.ErrInvalid)
}

func TestBothEndsLearnOfAccessError(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		client, server := pair(t, base, base)
		remote := offer(t, server, 8)
		remote.Key++
		expect.Err(t, expect.ErrOf(client.FetchAdd(t.Context(), remote, 1)), verbena.ErrAccess, "Conn.Remote")
		expect.Err(t, ending(t, server), verbena.ErrAccess, client.Info().LocalAddr.String())
	})
}

func TestCallsAfterClose(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		client, server := pair(t, base, base)
		exchange(t, client, server)
		region, remote := alloc(t, client, 8, everyRight), offer(t, server, 8)
		expect.OK(t, client.Close())
		ctx, done := t.Context(), make([]verbena.Completion, 1)
		for _, err := range []error{
			client.Err(),
			client.Send(ctx, nil),
			expect.ErrOf(client.Recv(ctx, nil)),
			client.Write(ctx, region.Slice(0, 8), remote),
			expect.ErrOf(client.CompareSwap(ctx, remote, 0, 1)),
			expect.ErrOf(client.Post([]verbena.Op{{Kind: verbena.OpSend}})),
			expect.ErrOf(client.Poll(done)),
			expect.ErrOf(client.Wait(ctx, done)),
			expect.ErrOf(client.Alloc(1, verbena.LocalOnly)),
		} {
			expect.Err(t, err, verbena.ErrClosed)
		}
		expect.Err(t, expect.ErrOf(client.Remote(region)), verbena.ErrInvalid, "closed")
		if client.Stats().PacketsSent == 0 || !client.Info().RemoteAddr.IsValid() {
			t.Errorf("Close lost the stats or the info: %+v, %+v", client.Stats(), client.Info())
		}
	})
}

// collect waits for n completions.
func collect(t *testing.T, c *verbena.Conn, n int) []verbena.Completion {
	t.Helper()
	done := make([]verbena.Completion, n)
	for left := done; len(left) > 0; {
		left = left[expect.Value(c.Wait(expect.Within(t, patience), left))(t):]
	}
	return done
}

func smallWrites(t *testing.T, from, to *verbena.Conn, n int) []verbena.Op {
	local := alloc(t, from, 8, verbena.LocalOnly).Slice(0, 8)
	ops := slices.Repeat([]verbena.Op{{Kind: verbena.OpWrite, Local: local, Remote: offer(t, to, 8)}}, n)
	for i := range ops {
		ops[i].ID = uint64(i)
	}
	return ops
}

func TestAFailureInABatchSparesTheWritesBeforeIt(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		const count, bad = 32, 13
		client, server := pair(t, base, base)
		ops := smallWrites(t, client, server, count)
		ops[bad].Remote.Key++
		expect.OK(t, expect.ErrOf(client.Post(ops)))
		for i, done := range collect(t, client, count) {
			if done.ID != uint64(i) || (done.Err == nil) != (i < bad) {
				t.Errorf("completion %d has ID %d and error %v", i, done.ID, done.Err)
			}
		}
	})
}

func TestWritesCompleteWhileALaterSendWaitsForAReceive(t *testing.T) {
	onBothTransports(t, func(t *testing.T, base verbena.Config) {
		const count = 30
		listener := base
		listener.Setup = func(c *verbena.Conn) error { return expect.ErrOf(c.Post([]verbena.Op{{Kind: verbena.OpRecv}})) }
		client, server := pair(t, base, listener)
		defer client.Abort()
		expect.OK(t, client.Send(t.Context(), nil)) // takes the only receive
		expect.OK(t, expect.ErrOf(client.Post(append(smallWrites(t, client, server, count), verbena.Op{Kind: verbena.OpSend}))))
		if last := collect(t, client, count)[count-1]; last.ID != count-1 || last.Err != nil {
			t.Errorf("the last write gave %+v", last)
		}
	})
}
