package secure

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"encoding/hex"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/verbena-rdma/verbena/internal/expect"
)

func countingKey() (key []byte) {
	for i := range byte(KeySize) {
		key = append(key, i)
	}
	return key
}

// Ends of different releases must derive the same. The value is from OpenSSL's kdf and pkey commands.
func TestKeyDerivationVersion1(t *testing.T) {
	const want = "e6765f2b4ad89b57e6e988312db4f38639d2c46b92cfe04d00e6d85840ad9a02"
	public := ForKey(countingKey()).Certificates[0].PrivateKey.(ed25519.PrivateKey).Public().(ed25519.PublicKey)
	if got := hex.EncodeToString(public); got != want {
		t.Errorf("the public key is %s, want %s", got, want)
	}
}

// handshake returns both ends' results.
func handshake(t *testing.T, dialer, listener *tls.Config) (client, server *Conn, clientErr, serverErr error) {
	ln := expect.Value(net.Listen("tcp", "127.0.0.1:0"))(t)
	defer ln.Close()
	near := expect.Value(net.Dial("tcp", ln.Addr().String()))(t)
	far := expect.Value(ln.Accept())(t)
	t.Cleanup(func() { near.Close(); far.Close() })
	done := make(chan struct{})
	go func() {
		defer close(done)
		server, serverErr = Server(t.Context(), far, func(Protocol) *tls.Config { return listener })
	}()
	client, clientErr = Client(t.Context(), near, dialer, IWARP)
	<-done
	return client, server, clientErr, serverErr
}

// Every dialer is shown the certificate.
func TestCertificateWithoutItsKeyIsRefused(t *testing.T) {
	holder, thief := ForKey(countingKey()), ForKey(make([]byte, KeySize))
	thief.Certificates[0].Certificate, thief.VerifyConnection = holder.Certificates[0].Certificate, nil
	_, _, _, err := handshake(t, thief, holder)
	expect.Err(t, err, ErrAuth, "signature")
	_, _, err, _ = handshake(t, holder, thief)
	expect.Err(t, err, ErrAuth, "signature")

	thief.Certificates = nil
	_, _, _, err = handshake(t, thief, holder)
	expect.Err(t, err, ErrAuth, "certificate")
}

func TestHandshakeIsBounded(t *testing.T) {
	holder, bloated := ForKey(countingKey()), ForKey(countingKey())
	chain := &bloated.Certificates[0].Certificate
	for len(*chain)*len((*chain)[0]) < 2*maxHandshake {
		*chain = append(*chain, (*chain)[0])
	}
	_, _, _, err := handshake(t, bloated, holder)
	expect.Err(t, err, ErrAuth, "too long")
}

func detachedPair(t *testing.T) (a, b *Conn) {
	a, b, errA, errB := handshake(t, ForKey(countingKey()), ForKey(countingKey()))
	expect.OK(t, errA)
	expect.OK(t, errB)
	a.Detach()
	b.Detach()
	return a, b
}

func TestRecordsSurviveAnyCuts(t *testing.T) {
	a, b := detachedPair(t)
	for seed := range uint64(20) {
		source := rand.NewChaCha8([32]byte{byte(seed)})
		random := rand.New(source)
		var sent, stream, received []byte
		for range 10 {
			message := make([]byte, random.IntN(1<<random.IntN(18)))
			expect.Value(io.ReadFull(source, message))(t)
			before := len(stream)
			sent, stream = append(sent, message...), expect.Value(a.Seal(stream, message))(t)
			if len(stream)-before > len(message)+Overhead(len(message)) {
				t.Fatalf("%d bytes became %d", len(message), len(stream)-before)
			}
		}
		for len(stream) > 0 {
			cut := min(len(stream), 1+random.IntN(1<<random.IntN(18)))
			buf := append(make([]byte, Headroom), stream[:cut]...)
			stream, received = stream[cut:], append(received, buf[:expect.Value(b.Open(buf))(t)]...)
		}
		if !bytes.Equal(received, sent) {
			t.Fatalf("seed %d: sent %d bytes, and %d others arrived", seed, len(sent), len(received))
		}
	}
}

func TestBadRecordGivesOnlyThoseBeforeIt(t *testing.T) {
	a, b := detachedPair(t)
	buf := expect.Value(a.Seal(make([]byte, Headroom), []byte("good")))(t)
	buf = expect.Value(a.Seal(buf, []byte("damaged")))(t)
	buf[len(buf)-1]++
	if n, err := b.Open(buf); err == nil || string(buf[:n]) != "good" || bytes.Contains(buf, []byte("damaged")) {
		t.Fatalf("opened %q, with %v", buf[:n], err)
	}
	alert := expect.Value(b.Seal(make([]byte, Headroom), nil))(t)
	expect.ErrText(t, expect.ErrOf(a.Open(alert)), "bad record MAC")
}
