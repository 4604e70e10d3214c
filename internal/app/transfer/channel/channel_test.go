package channel

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var direct = verbena.Config{Provider: verbena.ProviderSoft, Wire: verbena.WireDirect, PeerTimeout: 30 * time.Second}

// listen returns an address, and a function that waits for the accepted channel.
func listen(t testing.TB, opts Options) (string, func() *Channel) { return listenBy(t, Listen, opts) }

func listenBy(t testing.TB, open func(verbena.Config, string, Options) (*Listener, error), opts Options) (string, func() *Channel) {
	ln, err := open(direct, "127.0.0.1:0", opts)
	expect.OK(t, err)
	var c *Channel
	var accepting sync.WaitGroup
	accepting.Go(func() { c, err = ln.Accept(t.Context()) })
	t.Cleanup(func() {
		if accepting.Wait(); c != nil {
			c.Close()
		}
		ln.Close()
	})
	return ln.Addr().String(), func() *Channel {
		accepting.Wait()
		expect.OK(t, err)
		expect.OK(t, ln.Close())
		return c
	}
}

func dial(t testing.TB, cfg verbena.Config, address string, opts Options) *Channel {
	c, err := Dial(t.Context(), cfg, address, opts)
	expect.OK(t, err)
	t.Cleanup(c.Close)
	return c
}

func pair(t testing.TB, opts Options) (dialer, listener *Channel) {
	address, accepted := listen(t, opts)
	return dial(t, direct, address, opts), accepted()
}

type pairer func(testing.TB, Options) (dialer, listener *Channel)

func onEachCarrier(t *testing.T, test func(*testing.T, pairer)) {
	for name, pair := range map[string]pairer{"connection": pair, "links": linksPair, "stream": streamPair} {
		t.Run(name, func(t *testing.T) { test(t, pair) })
	}
}

func transfer(t *testing.T, from, to *Channel, data []byte) {
	t.Helper()
	finished := make(chan error, 1)
	go func() {
		_, err := from.Write(data)
		finished <- errors.Join(err, from.Finish())
	}()
	got, err := io.ReadAll(to)
	expect.OK(t, errors.Join(err, to.Confirm()))
	expect.OK(t, <-finished)
	if !bytes.Equal(got, data) {
		t.Fatalf("sent %d bytes, and got %d that differ", len(data), len(got))
	}
}

func TestStreamsCrossEachWay(t *testing.T) { onEachCarrier(t, testStreamsCrossEachWay) }

func testStreamsCrossEachWay(t *testing.T, pair pairer) {
	for _, size := range []int{0, 1, RecordSize, RecordSize + 1, 2*slots*RecordSize + 5} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		for _, plain := range []bool{false, true} {
			a, b := pair(t, Options{Key: NewKey(), NoEncrypt: plain})
			transfer(t, a, b, data)
			transfer(t, b, a, data)
		}
	}
}

func TestDataIsReadableOnlyIfBothEndsAsk(t *testing.T) {
	secret := []byte("the quick brown fox jumps")
	for _, plain := range [][2]bool{{false, false}, {true, false}, {false, true}, {true, true}} {
		var mu sync.Mutex
		var seen bool
		tapped := direct
		tapped.Tap = func(packet []byte) {
			mu.Lock()
			defer mu.Unlock()
			seen = seen || bytes.Contains(packet, secret)
		}
		key := NewKey()
		address, accepted := listen(t, Options{Key: key, NoEncrypt: plain[0]})
		a := dial(t, tapped, address, Options{Key: key, NoEncrypt: plain[1]})
		transfer(t, a, accepted(), secret)
		a.Close()
		mu.Lock()
		if want := plain[0] && plain[1]; seen != want || a.Encrypted() == want {
			t.Errorf("NoEncrypt %v: readable %v, Encrypted %v", plain, seen, a.Encrypted())
		}
		mu.Unlock()
	}
}

func TestACutStreamFailsAtBothEnds(t *testing.T) { onEachCarrier(t, testACutStreamFailsAtBothEnds) }

func testACutStreamFailsAtBothEnds(t *testing.T, pair pairer) {
	t.Run("the sender leaves", func(t *testing.T) {
		a, b := pair(t, Options{})
		_, err := a.Write([]byte("half"))
		expect.OK(t, errors.Join(err, a.Flush()))
		a.Close()
		_, err = io.ReadAll(b)
		expect.Err(t, err, ErrCut)
		if b.Confirm() == nil {
			t.Error("half a stream was confirmed")
		}
	})
	t.Run("the receiver leaves without confirming", func(t *testing.T) {
		a, b := pair(t, Options{})
		go func() {
			_, _ = io.ReadAll(b)
			b.Close()
		}()
		expect.Err(t, a.Finish(), ErrCut)
	})
	t.Run("the receiver says why", func(t *testing.T) {
		a, b := pair(t, Options{})
		go b.Abort(errors.New("disk full\x1b"))
		_, err := a.Write(make([]byte, 2*ringSize))
		if _, ok := errors.AsType[*AbortError](err); !ok || !strings.HasSuffix(err.Error(), `disk full\x1b`) {
			t.Fatalf("got %v", err)
		}
	})
}

func TestTamperingIsFound(t *testing.T) { onEachCarrier(t, testTamperingIsFound) }

func testTamperingIsFound(t *testing.T, pair pairer) {
	for _, plain := range []bool{false, true} {
		for name, tamper := range map[string]func(*sealer, []byte){
			"a changed bit": func(s *sealer, record []byte) {
				s.seal(record)
				record[2] ^= 1
			},
			"a later record": func(s *sealer, record []byte) {
				s.nextRecord()
				s.seal(record)
			},
		} {
			a, b := pair(t, Options{NoEncrypt: plain})
			<-a.out.written
			tamper(a.out.sealer, a.out.ring[:4+tagSize])
			expect.OK(t, a.transmit(0, 4))
			if got, err := io.ReadAll(b); len(got) > 0 || !errors.Is(err, ErrForged) {
				t.Errorf("%s, NoEncrypt %v: read %q, %v", name, plain, got, err)
			}
			if a.Finish() == nil {
				t.Errorf("%s: the sender saw no failure", name)
			}
		}
	}
}

func TestAnEndMarkerAfterALostRecordIsRefused(t *testing.T) {
	a, b := pair(t, Options{})
	a.out.records++
	go func() { _ = a.Finish() }()
	_, err := io.ReadAll(b)
	expect.Err(t, err, ErrForged)
}

func TestKeysChange(t *testing.T) {
	s := newSealer(make([]byte, keySize), true)
	s.nextRecord()
	first := s.data
	s.records = recordsPerKey
	record := make([]byte, 4+tagSize)
	s.seal(record)
	if _, err := first.Open(nil, s.nonce[:], record, nil); err == nil {
		t.Error("the first key is still in use")
	}
}

func TestStrangersDoNotKeepThePeerOut(t *testing.T) {
	opts := Options{Key: NewKey(), Purpose: "test"}
	address, accepted := listen(t, opts)
	for _, wrong := range []Options{{Key: NewKey(), Purpose: "test"}, {Key: opts.Key, Purpose: "other"}} {
		_, err := Dial(t.Context(), direct, address, wrong)
		expect.Err(t, err, ErrWrongKey)
	}
	knock := func(data []byte) (*verbena.Conn, error) {
		cfg := direct
		cfg.Setup = func(c *verbena.Conn) error { return c.SetPrivateData(data) }
		return cfg.Dial(t.Context(), address)
	}
	for data, want := range map[string]string{"": "awaits one transfer", magic + "\x09": "versions 1 and 9"} {
		if _, err := knock([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("hello %q: got %v, want %q", data, err, want)
		}
	}
	recorded := newGreeter(opts).signedHello()
	var silent []*verbena.Conn
	for range maxCandidates + 2 {
		conn, err := knock(recorded)
		expect.OK(t, err)
		defer conn.Close()
		silent = append(silent, conn)
	}
	transfer(t, dial(t, direct, address, opts), accepted(), []byte("hello"))
	for _, conn := range silent {
		_, err := conn.Recv(t.Context(), make([]byte, messageSize))
		expect.Err(t, err, io.EOF)
	}
}

func TestAListenerWithoutTheKeyIsRefused(t *testing.T) {
	cfg := direct
	cfg.Setup = func(c *verbena.Conn) error { return c.SetPrivateData(newGreeter(Options{}).hello) }
	ln, err := cfg.Listen("127.0.0.1:0")
	expect.OK(t, err)
	defer ln.Close()
	go func() {
		if conn, err := ln.Accept(t.Context()); err == nil { // it plays the dialer's proof back
			proof := make([]byte, messageSize)
			n, _ := conn.Recv(t.Context(), proof)
			_ = conn.Send(t.Context(), proof[:n])
			conn.Close()
		}
	}()
	_, err = Dial(t.Context(), direct, ln.Addr().String(), Options{Key: NewKey()})
	expect.Err(t, err, ErrWrongKey)
}

func TestAcceptEndsWithItsContext(t *testing.T) {
	ln, err := Listen(direct, "127.0.0.1:0", Options{})
	expect.OK(t, err)
	defer ln.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = ln.Accept(ctx)
	expect.Err(t, err, context.Canceled)
}

// The value is from "openssl kdf".
func TestDerivedKeyVersion1(t *testing.T) {
	if key := DeriveKey(bytes.Repeat([]byte{1}, 32)); hex.EncodeToString(key[:]) != "9d75b5d56df080027a75a11ac88de56c" {
		t.Errorf("got %x", key[:])
	}
}

func TestKeysAsPeopleTypeThem(t *testing.T) {
	key := NewKey()
	if got, err := ParseKey(" " + strings.ToUpper(key.String()) + "\r\n"); err != nil || got != key {
		t.Errorf("got %v, %v", got, err)
	}
	for _, text := range []string{"", key.String()[1:], key.String() + "aa", "0" + key.String()[1:]} {
		if _, err := ParseKey(text); err == nil {
			t.Errorf("%q passed", text)
		}
	}
}

func FuzzPeerBytes(f *testing.F) {
	f.Add(newGreeter(Options{Purpose: "other"}).signedHello())
	f.Add([]byte{byte(kindRecord), 0, 0, 0, 1})
	f.Add([]byte{byte(kindEnd)})
	keys := newSealer(make([]byte, keySize), true)
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := (Options{}).checkSignedHello(data); err == nil {
			t.Error("a hello passed without the key")
		}
		c := newChannel(nil)
		c.in.sealer, c.in.proven = keys, true
		if c.handle(data) == nil && kind(data[0]) != kindRecord {
			t.Error("a message passed without the key")
		}
	})
}

func BenchmarkStream(b *testing.B) {
	from, to := pair(b, Options{})
	go func() { _, _ = io.Copy(io.Discard, to) }()
	b.SetBytes(RecordSize)
	for b.Loop() {
		buf, err := from.Buffer()
		expect.OK(b, err)
		expect.OK(b, from.Commit(len(buf)))
	}
}
