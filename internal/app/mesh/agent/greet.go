package agent

import (
	"context"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena/internal/secure"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

// A control connection begins so:
//
//	dialer:   magic[8] version[1]
//	listener: length[1] refusal[length], where no refusal means go on
//	both:     a TLS 1.3 handshake, with a throw-away certificate
//	dialer:   a Hello and its proof, as a line of JSON
//	listener: its own proof, or a refusal
//
// A proof is an HMAC, keyed by the token, of a secret that TLS derives for this one
// connection (RFC 9266). It is worth nothing on another, so it cannot be replayed
// or relayed. A stranger who dials gets none to guess the token from.
//
// With a key, all of this runs inside the key's TLS, and has no handshake of its own.
const (
	// LeaderMagic starts a leader's call to a server, and RankMagic a rank's to its leader.
	LeaderMagic = "\x89VRBMESH"
	RankMagic   = "\x89VRBRANK"

	// LeaderProtocol and RankProtocol are the same inside TLS.
	LeaderProtocol = "verbena-mesh"
	RankProtocol   = "verbena-rank"

	version   = 1
	greetTime = 10 * time.Second
	maxName   = 255
)

// ErrRefused means that the other end answered, and will not take part.
var ErrRefused = errors.New("refused")

// A Hello introduces a dialer.
type Hello struct {
	Timeout time.Duration `json:"timeout_ns"` // for the control connection and for measurements
	Rank    int           `json:"rank"`
	Name    string        `json:"name"`
}

type greeting struct {
	Hello
	Proof   []byte `json:"proof"`
	Refusal string `json:"refusal,omitempty"`
}

// Dial makes a control connection to a TCP address. key may be nil.
func Dial(ctx context.Context, address, magic, token string, key []byte, hello Hello) (*ControlConn, error) {
	socket, err := tcpshare.Dial(ctx, address, hello.Timeout, key != nil)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = socket.Close() })()
	_ = socket.SetDeadline(time.Now().Add(hello.Timeout))
	control, err := call(ctx, socket, magic, token, key, hello)
	if err != nil {
		_ = socket.Close()
	}
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() || errors.Is(err, ErrHung) {
		err = fmt.Errorf("%w: it took the connection, and said nothing for %v", ErrHung, hello.Timeout)
	}
	return control, err
}

func call(ctx context.Context, socket net.Conn, magic, token string, key []byte, hello Hello) (*ControlConn, error) {
	socket, err := secure.WithKey(ctx, socket, key, map[string]secure.Protocol{LeaderMagic: LeaderProtocol, RankMagic: RankProtocol}[magic])
	if errors.Is(err, secure.ErrAuth) {
		return nil, fmt.Errorf("%w: %w", ErrRefused, err)
	} else if err != nil {
		return nil, err
	}
	if _, err := socket.Write(append([]byte(magic), version)); err != nil {
		return nil, err
	}
	var length [1]byte
	if _, err := io.ReadFull(socket, length[:]); err != nil {
		return nil, fmt.Errorf("what listens there does not speak the mesh protocol (%w)", err)
	}
	if length[0] > 0 {
		reason, _ := io.ReadAll(io.LimitReader(socket, int64(length[0])))
		return nil, fmt.Errorf("%w: %s", ErrRefused, reason)
	}
	// The proofs stand in for the certificate.
	conn, socket := inTLS(socket, tls.Client, &tls.Config{InsecureSkipVerify: true, MinVersion: tls.VersionTLS13})
	ours, theirs, err := proofs(conn, token)
	if err != nil {
		return nil, err
	}
	if err := json.NewEncoder(conn).Encode(greeting{Hello: hello, Proof: ours}); err != nil {
		return nil, err
	}
	var answer greeting
	lines := newScanner(conn)
	switch err := readLine(lines, &answer); {
	case err != nil:
		return nil, err
	case answer.Refusal != "":
		return nil, fmt.Errorf("%w: %.*s", ErrRefused, maxText, answer.Refusal)
	case !hmac.Equal(answer.Proof, theirs):
		return nil, fmt.Errorf("%w: it does not know the token", ErrRefused)
	}
	_ = socket.SetDeadline(time.Time{})
	return newControlConn(conn, socket, lines, hello.Timeout), nil
}

// Answer makes a ControlConn of a socket whose magic is still to be read, if the dialer
// knows the token and admit returns nil. It tells the dialer of a refusal. After an
// error the caller closes socket.
func Answer(socket net.Conn, token string, admit func(Hello) error) (*ControlConn, error) {
	_ = socket.SetDeadline(time.Now().Add(greetTime))
	var header [len(LeaderMagic) + 1]byte
	if _, err := io.ReadFull(socket, header[:]); err != nil {
		return nil, err
	}
	if theirs := header[len(LeaderMagic)]; theirs != version {
		err := fmt.Errorf("the two ends speak versions %d and %d of the mesh protocol; run one release of verbena on all nodes", theirs, version)
		Refuse(socket, err.Error())
		return nil, err
	}
	if _, err := socket.Write([]byte{0}); err != nil {
		return nil, err
	}
	conn, socket := inTLS(socket, tls.Server, serverConfig())
	theirs, ours, err := proofs(conn, token)
	if err != nil {
		return nil, err
	}
	var g greeting
	lines := newScanner(conn)
	switch err = readLine(lines, &g); {
	case err != nil:
		return nil, err
	case !hmac.Equal(g.Proof, theirs):
		err = errors.New("the tokens differ; give every node the same --token")
	case g.Timeout < MinTimeout || g.Timeout > MaxTimeout || len(g.Name) > maxName:
		err = fmt.Errorf("a timeout is from %v to %v, and a name has at most %d bytes", MinTimeout, MaxTimeout, maxName)
	default:
		err = admit(g.Hello)
	}
	if err != nil {
		_ = json.NewEncoder(conn).Encode(greeting{Refusal: err.Error()})
		return nil, err
	}
	_ = json.NewEncoder(conn).Encode(greeting{Proof: ours}) // if that fails, so does the control connection
	_ = socket.SetDeadline(time.Time{})
	return newControlConn(conn, socket, lines, g.Timeout), nil
}

// Refuse tells a dialer why it is not served, in place of [Answer]. It takes a second at most.
func Refuse(socket net.Conn, reason string) {
	_ = socket.SetDeadline(time.Now().Add(time.Second))
	reason = reason[:min(len(reason), 255)]
	_, _ = socket.Write(append([]byte{byte(len(reason))}, reason...))
	_, _ = io.CopyN(io.Discard, socket, maxText) // closing with bytes unread would reset the connection
}

// inTLS starts TLS on socket, unless a key has. It also returns the connection that is underneath.
func inTLS(socket net.Conn, start func(net.Conn, *tls.Config) *tls.Conn, cfg *tls.Config) (*tls.Conn, net.Conn) {
	if keyed, ok := socket.(*secure.Conn); ok {
		return keyed.Conn, keyed.Raw()
	}
	return start(socket, cfg), socket
}

func proofs(conn *tls.Conn, token string) (dialer, listener []byte, err error) {
	if err := conn.Handshake(); err != nil {
		return nil, nil, err
	}
	state := conn.ConnectionState()
	binding, err := state.ExportKeyingMaterial("EXPORTER-Channel-Binding", nil, sha256.Size)
	prove := func(role string) []byte {
		mac := hmac.New(sha256.New, []byte(token))
		mac.Write(append([]byte(role), binding...))
		return mac.Sum(nil)
	}
	return prove("verbena mesh dialer"), prove("verbena mesh listener"), err
}

var serverConfig = sync.OnceValue(func() *tls.Config {
	// Neither call can fail with these arguments.
	public, private, _ := ed25519.GenerateKey(nil)
	certificate, _ := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	return &tls.Config{
		Certificates:           []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		MinVersion:             tls.VersionTLS13,
		SessionTicketsDisabled: true,
	}
})
