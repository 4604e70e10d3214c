package tcp

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestConfigFromEnv(t *testing.T) {
	for value, want := range map[string]Config{
		"": {}, "portable": {Portable: true}, "nocrc, notuning,": {NoCRC: true, NoTuning: true},
	} {
		t.Setenv(envName, value)
		if got := expect.Value(ConfigFromEnv())(t); got != want {
			t.Errorf("%q gives %+v", value, got)
		}
	}
	t.Setenv(envName, "portable,fast")
	expect.ErrText(t, expect.ErrOf(ConfigFromEnv()), "VERBENA_TCP", `"fast"`, "notuning")
}

type fixture struct {
	*testing.T
	Poller
}

func onBothPollers(t *testing.T, test func(f fixture)) {
	for name, cfg := range map[string]Config{"native": {}, "portable": {Portable: true}} {
		t.Run(name, func(t *testing.T) {
			p := expect.Value(NewPoller(cfg))(t)
			t.Cleanup(p.Close)
			test(fixture{t, p})
		})
	}
}

// connect returns a socket that the test must close, and its peer.
func connect(t *testing.T, p Poller, id int) (Socket, *net.TCPConn) {
	ln := expect.Value(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer ln.Close()
	peer := expect.Value(net.Dial("tcp", ln.Addr().String()))(t)
	t.Cleanup(func() { peer.Close() })
	expect.OK(t, peer.SetDeadline(time.Now().Add(expect.Patience)))
	return expect.Value(p.Adopt(expect.Value(ln.Accept())(t), id))(t), peer.(*net.TCPConn)
}

// await sleeps until there is such an event. A wake-up that is lost fails the test.
func (f fixture) await(wanted func(Event) bool) {
	f.Helper()
	deadline := time.Now().Add(expect.Patience)
	for f.SetDeadline(deadline); !slices.ContainsFunc(f.Events(), wanted); {
		if f.Wait(); time.Now().After(deadline) {
			f.Fatal("no event has ended the wait")
		}
	}
}

func readable(e Event) bool { return e.Readable }

func random(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestEventsNameTheirSockets(t *testing.T) {
	onBothPollers(t, func(f fixture) {
		const count = 150 // more than one batch
		sockets, buf := make([]Socket, count), make([]byte, 8)
		for id := range sockets {
			s, peer := connect(f.T, f.Poller, id)
			defer s.Close()
			if n, err := s.Read(nil, buf); n != 0 || err != nil {
				f.Fatalf("an idle socket gives %d, %v", n, err)
			}
			sockets[id] = s
			expect.Value(peer.Write([]byte{byte(id)}))(f)
		}
		left := count
		f.await(func(e Event) bool {
			if n, err := sockets[e.ID].Read(nil, buf); e != (Event{ID: e.ID, Readable: true}) || n != 1 || err != nil || buf[0] != byte(e.ID) {
				f.Fatalf("%+v, then %x and %v", e, buf[:n], err)
			}
			left--
			return left == 0
		})
	})
}

func TestEveryArrivalEndsAWait(t *testing.T) {
	onBothPollers(t, func(f fixture) {
		s, peer := connect(f.T, f.Poller, 0)
		defer s.Close()
		go func() { _, _ = io.CopyBuffer(struct{ io.Writer }{peer}, struct{ io.Reader }{peer}, make([]byte, 8)) }()
		buf := make([]byte, 8)
		for i := range 3000 {
			expect.Value(s.Write([]byte{byte(i)}))(f)
			if i%3 == 0 { // a wait that ends for its deadline leaves no trace
				f.SetDeadline(time.Now().Add(time.Duration(i%20) * time.Microsecond))
				f.Wait()
			}
			if f.await(readable); expect.Value(s.Read(nil, buf))(f) != 1 || buf[0] != byte(i) {
				f.Fatalf("echo %d is %x", i, buf)
			}
		}
	})
}

func TestEventThatIsNotTakenEndsEveryWait(t *testing.T) {
	onBothPollers(t, func(f fixture) {
		s, peer := connect(f.T, f.Poller, 0)
		defer s.Close()
		expect.Value(peer.Write([]byte{1}))(f)
		deadline := time.Now().Add(expect.Patience)
		f.SetDeadline(deadline)
		if n := testing.AllocsPerRun(100, f.Wait); n != 0 || time.Now().After(deadline) {
			f.Errorf("Wait allocates %v times, or has slept", n)
		}
	})
}

func TestDeadlineAndCloseEndAWait(t *testing.T) {
	for _, cfg := range []Config{{}, {Portable: true}} {
		for range 100 {
			p := expect.Value(NewPoller(cfg))(t)
			for _, end := range []func(){func() { p.SetDeadline(time.Now()) }, p.Close} {
				p.SetDeadline(time.Time{})
				woken := make(chan struct{})
				go func() { p.Wait(); close(woken) }()
				time.Sleep(rand.N(20 * time.Microsecond)) // either may come first
				end()
				select {
				case <-woken:
				case <-time.After(expect.Patience):
					t.Fatalf("%+v: still waiting", cfg)
				}
			}
		}
	}
}

func TestRoomAfterAFullSocket(t *testing.T) {
	onBothPollers(t, func(f fixture) {
		s, peer := connect(f.T, f.Poller, 7)
		defer s.Close()
		block, sent := random(1<<20), 0
		write := func() (full bool) {
			data := block[sent%len(block):]
			n := expect.Value(s.Write(data))(f)
			sent += n
			return n < len(data)
		}
		for !write() {
		}
		received := make(chan []byte)
		go func() { data, _ := io.ReadAll(peer); received <- data }()
		for total := sent + 8*len(block); sent < total; {
			f.await(func(e Event) bool { return e.ID == 7 && e.Writable })
			for sent < total && !write() {
			}
		}
		s.CloseWrite()
		if got := <-received; !bytes.Equal(got, bytes.Repeat(block, sent/len(block)+1)[:sent]) {
			f.Errorf("sent %d bytes, and %d others arrived", sent, len(got))
		}
		expect.Value(peer.Write([]byte{1}))(f) // the other direction is still open
		if f.await(readable); expect.Value(s.Read(nil, block))(f) != 1 {
			f.Error("no input after CloseWrite")
		}
	})
}

func TestEndOfStreamComesBehindData(t *testing.T) {
	onBothPollers(t, func(f fixture) {
		for id, size := range []int{0, 1, 100, 3 << 20} {
			s, peer := connect(f.T, f.Poller, id)
			defer s.Close()
			want := random(size)
			go func() { _, _ = peer.Write(want); _ = peer.CloseWrite() }()
			var got []byte
			buf := make([]byte, 5000)
			f.await(func(e Event) bool {
				for first := buf[:len(got)%1000]; ; {
					n, err := s.Read(first, buf[len(first):])
					switch got = append(got, buf[:n]...); {
					case errors.Is(err, ErrNotDirect):
						first = nil
					case err != nil:
						expect.Err(f, err, io.EOF)
						return true
					case n == 0, n < len(buf) && !e.HungUp:
						return false
					}
				}
			})
			if !bytes.Equal(got, want) {
				f.Errorf("sent %d bytes, and %d others arrived", size, len(got))
			}
		}
	})
}

func TestCloseDeliversWhatWasWritten(t *testing.T) {
	onBothPollers(t, func(f fixture) {
		s, peer := connect(f.T, f.Poller, 0)
		expect.Value(s.Write([]byte("last")))(f)
		s.Close()
		if got := expect.Value(io.ReadAll(peer))(f); string(got) != "last" {
			f.Errorf("received %q", got)
		}
	})
}

func TestResetIsAnErrorBothWays(t *testing.T) {
	onBothPollers(t, func(f fixture) {
		s, peer := connect(f.T, f.Poller, 0)
		defer s.Close()
		expect.OK(f, errors.Join(peer.SetLinger(0), peer.Close()))
		f.await(func(e Event) bool { return e.Readable && e.HungUp })
		if _, err := s.Read(nil, make([]byte, 8)); err == nil || errors.Is(err, io.EOF) {
			f.Errorf("Read gives %v", err)
		}
		expect.Eventually(f, "Write fails", func() bool { return expect.ErrOf(s.Write([]byte{1})) != nil })
	})
}

func TestSocketThatIsWatchedAgainReportsWhatCameMeanwhile(t *testing.T) {
	onBothPollers(t, func(f fixture) {
		s, peer := connect(f.T, f.Poller, 0)
		defer s.Close()
		expect.OK(f, s.SetWatched(false))
		expect.Value(peer.Write([]byte{1}))(f)
		expect.OK(f, s.SetWatched(true))
		f.await(readable)
	})
}

// A pipe has no buffer, so it is a link as slow as its reader.
func TestSlowPeerMakesRoomInSmallSteps(t *testing.T) {
	ours, peer := net.Pipe()
	defer peer.Close()
	s := expect.Value(newPortablePoller().Adopt(ours, 0))(t)
	defer s.Close()
	block := random(busyBuffer)
	expect.Value(s.Write(block))(t)
	expect.Value(io.ReadFull(peer, make([]byte, 1)))(t)
	if n := expect.Value(s.Write(block))(t); n > 0 {
		t.Fatalf("took %d more bytes, with none delivered", n)
	}
	expect.Value(io.ReadFull(peer, make([]byte, pieceSize-1)))(t)
	expect.Eventually(t, "there is room", func() bool { return expect.Value(s.Write(block))(t) > 0 })
}
