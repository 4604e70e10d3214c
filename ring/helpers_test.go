package ring

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/expect/eachwire"
)

const (
	// patience only bounds a failure.
	patience = 60 * time.Second
	// moment is how long a test waits to see that something does not happen.
	moment = 50 * time.Millisecond
)

var (
	anyPort   = "127.0.0.1:0"
	underTest = verbena.Config{Provider: verbena.ProviderSoft, PeerTimeout: patience}
)

func TestMain(m *testing.M) { eachwire.Main(m, &underTest, &anyPort) }

func bothWays(size int) Config { return Config{SendSize: size, RecvSize: size, RDMA: underTest} }

func listen(t testing.TB, cfg Config) *Listener {
	t.Helper()
	ln, err := cfg.Listen(anyPort)
	expect.OK(t, err)
	t.Cleanup(func() { ln.Close() })
	return ln
}

func adopt(t testing.TB, r *Ring, err error) *Ring {
	t.Helper()
	expect.OK(t, err)
	t.Cleanup(func() {
		r.conn.Abort()
		r.Close()
	})
	return r
}

func dial(t testing.TB, cfg Config, address string) *Ring {
	t.Helper()
	r, err := cfg.Dial(t.Context(), address)
	return adopt(t, r, err)
}

func accept(t testing.TB, ln *Listener) *Ring {
	t.Helper()
	r, err := ln.Accept(expect.Within(t, patience))
	return adopt(t, r, err)
}

func pair(t testing.TB, dialer, listener Config) (dialed, accepted *Ring) {
	t.Helper()
	ln := listen(t, listener)
	return dial(t, dialer, ln.Addr().String()), accept(t, ln)
}

// content fills buf with the frame numbered seq, and returns it. Its length varies too.
func content(buf []byte, seq uint64) []byte {
	random := rand.NewPCG(seq, 0)
	buf = buf[:[]int{len(buf), 0, int(random.Uint64() % uint64(len(buf)))}[min(seq%8, 2)]]
	var word [8]byte
	binary.LittleEndian.PutUint64(word[:], random.Uint64())
	for n := copy(buf, word[:7]); n < len(buf); n *= 2 { // a period that no packet's size is a multiple of
		copy(buf[n:], buf[:n])
	}
	return buf
}

// publish sends the frames from first up to end.
func publish(ctx context.Context, r *Ring, first, end uint64) error {
	for seq := first; seq < end; seq++ {
		slot, err := r.Acquire(ctx)
		if err != nil {
			return err
		}
		if err := slot.Publish(len(content(slot.Bytes(), seq))); err != nil {
			return err
		}
	}
	return nil
}

func wantWhole(t testing.TB, f Frame) {
	t.Helper()
	if want := content(make([]byte, f.ring.peer.sendSize), f.Seq()); !bytes.Equal(f.Bytes(), want) || f.Len() != len(want) {
		t.Errorf("frame %d has %d bytes, which are not the %d that were published", f.Seq(), f.Len(), len(want))
	}
}

func receive(t testing.TB, r *Ring) Frame {
	t.Helper()
	f, err := r.Recv(expect.Within(t, patience))
	expect.OK(t, err)
	wantWhole(t, f)
	return f
}

// consume checks frames up to the one numbered last, and returns how many were dropped.
// It holds some for a while, and releases them in any order.
func consume(t testing.TB, r *Ring, last uint64) (dropped uint64) {
	random, ctx := rand.New(rand.NewPCG(last, 1)), expect.Within(t, patience)
	var held []Frame
	for next := uint64(0); next <= last; {
		f, err := r.Recv(ctx)
		if err != nil {
			t.Errorf("frame %d: %v", next, err)
			return dropped
		}
		if f.Seq() != next+f.Dropped() {
			t.Errorf("frame %d follows %d with %d dropped", f.Seq(), int(next)-1, f.Dropped())
		}
		next, dropped, held = f.Seq()+1, dropped+f.Dropped(), append(held, f)
		for keep := random.IntN(r.cfg.Slots); len(held) > keep; held = held[1:] {
			i := random.IntN(len(held))
			held[0], held[i] = held[i], held[0]
			wantWhole(t, held[0])
			if err := held[0].Release(); err != nil {
				t.Error(err)
			}
		}
	}
	return dropped
}

// eventually waits for something that happens with no call from the program.
func eventually(t testing.TB, r *Ring, what string, holds func() bool) {
	t.Helper()
	expect.Eventually(t, what, func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return holds()
	})
}
