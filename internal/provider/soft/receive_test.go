package soft

import (
	"bytes"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/udp"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

// A stranger sends hand-made packets to a listener from a plain socket.
type stranger struct {
	t      *testing.T
	socket *net.UDPConn
	flow   wire.Flow
}

func newStranger(t *testing.T, to *roceudp.Socket) *stranger {
	local := netip.MustParseAddrPort("127.0.0.1:0") // the dialers' address, at another port
	if to.Form == wire.RoCE {
		local = netip.AddrPortFrom(udptest.OwnLoopback(t), wire.Port) // where replies go
	}
	socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(local))
	expect.OK(t, err)
	t.Cleanup(func() { socket.Close() })
	return &stranger{t, socket, wire.NewFlow(to.Form, socket.LocalAddr().(*net.UDPAddr).AddrPort(), to.Addr, 1)}
}

// seal returns p's bytes, with a good ICRC.
func (s *stranger) seal(p wire.Packet) []byte {
	var batch wire.Batch
	batch.AddCopy(&s.flow, 0, &p)
	return bytes.Join(batch.Trains()[0].Parts, nil)
}

func (s *stranger) send(datagram []byte) {
	s.t.Helper()
	_, err := s.socket.WriteToUDPAddrPort(datagram, s.flow.Dst)
	expect.OK(s.t, err)
}

func (s *stranger) wantSilence() {
	s.t.Helper()
	buf := make([]byte, 1<<16)
	expect.OK(s.t, s.socket.SetReadDeadline(time.Now().Add(50*time.Millisecond)))
	if n, err := s.socket.Read(buf); !errors.Is(err, os.ErrDeadlineExceeded) {
		s.t.Errorf("the stranger was answered: % x, %v", buf[:n], err)
	}
}

// wantMemory holds the shard's lock, as the peer's writes do.
func (p *peer) wantMemory(t *testing.T, want []byte) {
	t.Helper()
	expect.OK(t, p.qp.Err())
	p.path().Shard().Lock()
	defer p.path().Shard().Unlock()
	if !bytes.Equal(p.buf, want) {
		t.Fatal("the memory is not what the real peer wrote")
	}
}

// A badPacket is a datagram, and the one counter that it must raise.
type badPacket struct {
	name     string
	datagram []byte
	counter  func(*provider.Stats) *uint64
}

func malformed(s *provider.Stats) *uint64   { return &s.Malformed }
func badChecksum(s *provider.Stats) *uint64 { return &s.BadChecksum }
func stray(s *provider.Stats) *uint64       { return &s.Stray }
func wrongSender(s *provider.Stats) *uint64 { return &s.WrongSender }

// firstWrite is a packet that server would execute, if it came from its peer.
func firstWrite(server *peer, rep wire.Message) wire.Packet {
	return wire.Packet{
		Op: wire.WriteOnly, AckReq: true, DestQP: server.qp.Number(), PSN: rep.StartPSN,
		Addr: server.mr.Addr(), RKey: server.mr.RKey(), Length: 64, Payload: bytes.Repeat([]byte{0xee}, 64),
	}
}

// strangerAtSocket returns a stranger whom the kernel steers to server's socket. To
// the port's other sockets, a forgery is only a stray.
func strangerAtSocket(t *testing.T, server *peer, rep wire.Message) *stranger {
	for range 200 {
		s, before := newStranger(t, server.path().Socket), server.path().Drops()
		s.send(s.seal(firstWrite(server, rep)))
		expect.Eventually(t, "a forgery is counted", func() bool { return server.path().Drops() != before })
		if server.path().Drops().WrongSender > 0 {
			return s
		}
	}
	t.Fatal("no forgery was counted as from the wrong sender")
	return nil
}

// badPackets know all of the connection's secrets, and have one flaw each.
func badPackets(s *stranger, server *peer, rep wire.Message) []badPacket {
	write := firstWrite(server, rep)
	forged := s.seal(write)
	flip := func(at int, bits byte) []byte {
		spoiled := slices.Clone(forged)
		spoiled[at] ^= bits
		return spoiled
	}
	cnp := wire.NewCNP()
	cnp.DestQP = write.DestQP
	elsewhere := write
	elsewhere.DestQP ^= 1
	dreq := wire.Message{Kind: wire.DREQ, LocalID: rep.RemoteID, RemoteID: rep.LocalID, QP: rep.QP}
	shortMessage := dreq.Packet()
	shortMessage.Payload = shortMessage.Payload[:128]
	strayRTU := wire.Message{Kind: wire.RTU, RemoteID: rep.LocalID + 1}
	return []badPacket{
		{"one byte", []byte{0}, malformed},
		{"cut inside its headers", forged[:20], malformed},
		{"odd length", forged[:len(forged)-1], malformed},
		{"above any MTU", append(slices.Clone(forged), make([]byte, 8000)...), malformed},
		{"unknown opcode", flip(0, 0xf0), malformed},
		{"other version", flip(1, 0x01), malformed},
		{"other partition", flip(3, 0x01), malformed},
		{"short connection message", s.seal(shortMessage), malformed},
		{"changed payload", flip(40, 0x01), badChecksum},
		{"changed ICRC", flip(len(forged)-1, 0x80), badChecksum},
		{"unknown queue pair", s.seal(elsewhere), stray},
		{"unknown connection", s.seal(strayRTU.Packet()), stray},
		{"forged write", forged, wrongSender},
		{"forged CNP", s.seal(cnp), wrongSender},
		{"CNP with a changed ICRC", append(s.seal(cnp)[:28], 1, 2, 3, 4), badChecksum},
		{"forged disconnection", s.seal(dreq.Packet()), wrongSender},
	}
}

func TestBadPacketsAreCountedAndDropped(t *testing.T) {
	onBothWires(t, udp.System(udp.Config{}), func(t *testing.T, ln *udpListener) {
		dialer, reps := newProvider(t, udp.System(udp.Config{}), mono.System), make(chan wire.Message, 1)
		handle := dialer.device.Ports.OnMessage
		dialer.device.Ports.OnMessage = func(via roceudp.Route, m *wire.Message, refused bool) {
			if m.Kind == wire.REP {
				select {
				case reps <- *m:
				default:
				}
			}
			handle(via, m, refused)
		}
		client, server := dial(t, dialer, ln)
		rep := <-reps
		s := strangerAtSocket(t, server, rep)
		want := server.path().Drops()
		wantCounted := func(bad badPacket) {
			t.Helper()
			*bad.counter(&want)++
			expect.Eventually(t, bad.name+" is counted", func() bool {
				got := server.path().Drops()
				return *bad.counter(&got) >= *bad.counter(&want)
			})
			if got := server.path().Drops(); got != want {
				t.Fatalf("%s: the counters are %+v, want %+v", bad.name, got, want)
			}
		}

		// The connection is idle, so the forged write has just the PSN that is expected.
		packets := badPackets(s, server, rep)
		for _, bad := range packets {
			s.send(bad.datagram)
			wantCounted(bad)
			server.wantMemory(t, client.buf)
		}

		for i, bad := range packets {
			copy(client.buf, bytes.Repeat([]byte{byte(i + 1)}, len(client.buf)))
			client.writeAll(t, server, func() { s.send(bad.datagram) })
			wantCounted(bad)
			server.wantMemory(t, client.buf)
		}

		got := server.qp.Stats()
		got.PacketsSent, got.PacketsReceived, got.BytesReceived, got.SocketDrops = 0, 0, 0, 0
		if got != want {
			t.Errorf("the queue pair reports %+v, want %+v", got, want)
		}
		s.wantSilence()
	})
}
