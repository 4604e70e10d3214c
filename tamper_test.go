package verbena_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

// A change gives what a relay passes on, in place of the chunk that has arrived behind the earlier ones.
type change func(earlier [][]byte, chunk []byte) []byte

func passOn(_ [][]byte, chunk []byte) []byte { return chunk }

// tamper relays one connection to ln. The result of captured is each direction's chunks, once it has ended.
func tamper(t *testing.T, ln *verbena.Listener, changes [2]change) (address string, captured func() [2][][]byte) {
	front := expect.Value(net.Listen("tcp", "127.0.0.1:0"))(t)
	var chunks [2][][]byte
	var relaying sync.WaitGroup
	relaying.Go(func() {
		defer front.Close()
		dialer := expect.Value(front.Accept())(t)
		ends := [2]net.Conn{dialer, expect.Value(net.Dial("tcp", ln.Addr().String()))(t)}
		var ways sync.WaitGroup
		for way, in := range ends {
			defer in.Close()
			ways.Go(func() {
				out := ends[1-way].(*net.TCPConn)
				defer func() { _ = out.CloseWrite() }()
				for buf := make([]byte, 1<<16); ; {
					n, err := in.Read(buf)
					if err != nil {
						return
					}
					_, _ = out.Write(changes[way](chunks[way], slices.Clone(buf[:n])))
					chunks[way] = append(chunks[way], slices.Clone(buf[:n]))
				}
			})
		}
		ways.Wait()
	})
	return front.Addr().String(), func() [2][][]byte { relaying.Wait(); return chunks }
}

// The same run without a key shows that the search would find them.
func TestCaptureHoldsNoSecret(t *testing.T) {
	for visible, cfg := range map[bool]verbena.Config{true: on(verbena.WireIWARP), false: withKey(1)} {
		cfg.Setup = func(c *verbena.Conn) error { return c.SetPrivateData([]byte("private data")) }
		ln := listen(t, cfg, anyPort)
		address, captured := tamper(t, ln, [2]change{passOn, passOn})
		client, server := dial(t, cfg, address), accept(t, ln)
		remote, local := offer(t, server, 64), alloc(t, client, 64, verbena.LocalOnly)
		copy(local.Bytes(), "written payload")
		expect.OK(t, client.Write(t.Context(), local.Slice(0, 64), remote))
		expect.OK(t, server.Send(t.Context(), []byte("sent payload")))
		expect.OK(t, errors.Join(server.Close(), client.Close()))
		ways := captured()
		capture := bytes.Join(slices.Concat(ways[0], ways[1]), nil)
		for _, secret := range [][]byte{
			[]byte("private data"), []byte("written payload"), []byte("sent payload"), binary.BigEndian.AppendUint32(nil, remote.Key),
		} {
			if bytes.Contains(capture, secret) != visible {
				t.Errorf("%q is visible: %v, want %v", secret, !visible, visible)
			}
		}
	}
}

func TestTamperingChangesNoMemoryAndRepeatsNothing(t *testing.T) {
	for name, spoil := range map[string]func(*rand.Rand, [][]byte, []byte) []byte{
		"flip": func(r *rand.Rand, _ [][]byte, b []byte) []byte { b[r.IntN(len(b))] ^= 1 << r.IntN(8); return b },
		"drop bytes": func(r *rand.Rand, _ [][]byte, b []byte) []byte {
			at := r.IntN(len(b))
			return slices.Delete(b, at, at+1+r.IntN(len(b)-at))
		},
		"drop all": func(*rand.Rand, [][]byte, []byte) []byte { return nil },
		"repeat":   func(_ *rand.Rand, _ [][]byte, b []byte) []byte { return slices.Concat(b, b) },
		"replay":   func(r *rand.Rand, old [][]byte, b []byte) []byte { return slices.Concat(old[r.IntN(len(old))], b) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(8) {
				random := rand.New(rand.NewPCG(seed, 0))
				changes, at := [2]change{passOn, passOn}, 4+random.IntN(20) // behind the handshake
				changes[seed%2] = func(earlier [][]byte, chunk []byte) []byte {
					if len(earlier) == at {
						return spoil(random, earlier, chunk)
					}
					return chunk
				}
				workUntilTampered(t, changes)
			}
		})
	}
}

// workUntilTampered writes blocks, reads each back and counts it, until the connection ends.
func workUntilTampered(t *testing.T, changes [2]change) {
	const rounds, block = 40, 20_000
	cfg := withKey(1)
	cfg.PeerTimeout = 2 * time.Second // a dropped record shows only when the next comes
	ln := listen(t, cfg, anyPort)
	address, captured := tamper(t, ln, changes)
	client, server := dial(t, cfg, address), accept(t, ln)
	source, copied := alloc(t, client, rounds*block, verbena.LocalOnly), alloc(t, client, rounds*block, verbena.LocalOnly)
	target, counter := alloc(t, server, rounds*block, everyRight), alloc(t, server, 8, everyRight)
	expect.Value(io.ReadFull(rand.NewChaCha8([32]byte{}), source.Bytes()))(t)
	remote, count := expect.Value(server.Remote(target))(t), expect.Value(server.Remote(counter))(t)

	var err error
	var adds uint64 // that were started
	for at := 0; at < rounds*block && err == nil; at += block {
		if err = client.Write(t.Context(), source.Slice(at, block), remote.Slice(at, block)); err == nil {
			err = client.Read(t.Context(), copied.Slice(at, block), remote.Slice(at, block))
		}
		if err == nil {
			var old uint64
			if old, err = client.FetchAdd(t.Context(), count, 1); err == nil && old != adds {
				t.Errorf("after %d additions the counter was %d", adds, old)
			}
			adds++
		}
	}
	if !errors.Is(err, verbena.ErrProtocol) && !errors.Is(err, verbena.ErrTimeout) {
		t.Errorf("the connection ended with %v", err)
	}
	_, _ = client.Close(), server.Close()
	captured()
	for _, memory := range [][]byte{target.Bytes(), copied.Bytes()} {
		for i, b := range memory {
			if b != 0 && b != source.Bytes()[i] {
				t.Fatalf("byte %d is wrong", i)
			}
		}
	}
	if got := binary.NativeEndian.Uint64(counter.Bytes()); got > adds {
		t.Errorf("%d additions have happened, of %d", got, adds)
	}
}

func TestRecordedConnectionCannotBeReplayed(t *testing.T) {
	cfg := withKey(1)
	hooks := countHooks(&cfg, 0)
	ln := listen(t, cfg, anyPort)
	address, captured := tamper(t, ln, [2]change{passOn, passOn})
	client, server := dial(t, withKey(1), address), accept(t, ln)
	exchange(t, client, server)
	expect.OK(t, errors.Join(client.Close(), server.Close()))

	again := expect.Value(net.Dial("tcp", ln.Addr().String()))(t).(*net.TCPConn)
	defer again.Close()
	_, _ = again.Write(bytes.Join(captured()[0], nil))
	_ = again.CloseWrite()
	_, _ = io.Copy(io.Discard, again)
	if wantNoAccept(t, ln); hooks.Load() != 1 {
		t.Errorf("the hook ran %d times", hooks.Load())
	}
}

func TestCutInsideARecordIsNoticedAtOnce(t *testing.T) {
	cfg := withKey(1)
	cfg.PeerTimeout = time.Hour
	ln, front := listen(t, cfg, anyPort), expect.Value(net.Listen("tcp", "127.0.0.1:0"))(t)
	serveTCP(t, front, func(dialer net.Conn) {
		listener := expect.Value(net.Dial("tcp", ln.Addr().String()))(t).(*net.TCPConn)
		go func() { _, _ = io.Copy(dialer, listener); dialer.Close(); listener.Close() }()
		_, _ = io.CopyN(listener, dialer, 10_000) // more than the handshake, and less than the WRITE's record
		_ = listener.CloseWrite()
	})
	client, server := dial(t, cfg, front.Addr().String()), accept(t, ln)
	_ = client.Write(expect.Within(t, patience), alloc(t, client, 15_000, verbena.LocalOnly).Slice(0, 15_000), offer(t, server, 15_000))
	expect.Err(t, ending(t, server), verbena.ErrTimeout, "without notice")
}
