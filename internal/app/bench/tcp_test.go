package bench

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestTCPGivesUpOnASilentPort(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	c := Client{Config: loopback}
	c.Config.PeerTimeout = 200 * time.Millisecond
	_, err = c.measureTCP(t.Context(), netip.MustParseAddrPort(silent.Addr().String()))
	if err == nil || !strings.Contains(err.Error(), "firewall") {
		t.Errorf("got %v", err)
	}
}

// A scriptedConn reads a script, and ignores the answers.
type scriptedConn struct {
	net.Conn
	script io.Reader
}

func (c scriptedConn) Read(b []byte) (int, error) { return c.script.Read(b) }
func (scriptedConn) Write(b []byte) (int, error)  { return len(b), nil }
func (scriptedConn) SetDeadline(time.Time) error  { return nil }

func FuzzTCPServer(f *testing.F) {
	f.Add([]byte(TCPMagic + "\x01\x00\x00\x00\x02" + "\x00a\x01b\x02c\x03d"))
	f.Add([]byte(TCPMagic + "\x01\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		run, err := AcceptTCP(loopback, scriptedConn{script: bytes.NewReader(data)}, func(size int64) error {
			if size < 1 || size > maxSize {
				t.Errorf("it reserves %d bytes", size)
			}
			if size > 1<<16 {
				return io.ErrShortBuffer
			}
			return nil
		})
		if err == nil {
			_ = run()
		}
	})
}
