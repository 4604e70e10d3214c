package soft

import (
	"bytes"
	"crypto/rand"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// inOwnNetwork reports whether the test has a network namespace to itself. If not, it
// runs it in one, which needs no root.
func inOwnNetwork(t *testing.T) bool {
	const mark = "VERBENA_TEST_OWN_NETWORK"
	if os.Getenv(mark) != "" {
		return true
	}
	var output bytes.Buffer
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env, child.Stdout, child.Stderr = append(os.Environ(), mark+"=1"), &output, &output
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
	}
	if err := child.Start(); err != nil {
		t.Skip("no user namespaces:", err)
	}
	if err := child.Wait(); err != nil {
		t.Fatalf("%v: %s", err, &output)
	}
	if bytes.Contains(output.Bytes(), []byte("--- SKIP")) {
		t.Skip(&output)
	}
	return false
}

// slowLoopback makes loopback a slow link that drops nothing. A packet that waits
// for it still counts against its socket's send buffer, which therefore fills.
func slowLoopback(t *testing.T) {
	const bytesPerSecond = 500_000
	lo := expect.Value(netlink.LinkByName("lo"))(t)
	err := netlink.LinkSetUp(lo)
	if err == nil {
		err = netlink.QdiscReplace(&netlink.Tbf{
			QdiscAttrs: netlink.QdiscAttrs{LinkIndex: lo.Attrs().Index, Parent: netlink.HANDLE_ROOT},
			Rate:       bytesPerSecond, Buffer: netlink.Xmittime(bytesPerSecond, 2048), Limit: 16 << 20,
		})
	}
	if err != nil {
		t.Skip("cannot shape loopback:", err)
	}
}

// A countedSocket counts its sends. Its engine's lock guards it.
type countedSocket struct {
	udp.Socket
	sends int
}

func (s *countedSocket) Send(trains []udp.Train) (int, error) {
	s.sends++
	return s.Socket.Send(trains)
}

// eachFullSocket gives a test a sender whose send buffer holds only a few packets.
func eachFullSocket(t *testing.T, test func(t *testing.T, sender, receiver *program)) {
	for name, cfg := range map[string]udp.Config{"tuned": {}, "nogso": {NoGSO: true}, "portable": {Portable: true}} {
		t.Run(name, func(t *testing.T) {
			if !inOwnNetwork(t) {
				return
			}
			slowLoopback(t)
			addr := netip.MustParseAddr("127.0.0.1")
			sender, receiver := newProgram(t, addr), newProgram(t, addr)
			cfg.Buffer = 8 << 10
			sender.device.sockets.cfg = cfg
			_, _ = rand.Read(sender.memory)
			test(t, sender, receiver)
		})
	}
}

// sendErrors returns how many trains p's engines have dropped.
func (p *program) sendErrors() (n uint64) {
	s := &p.device.sockets
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eachEngine(func(e *engine) { n += e.stats.SendErrors })
	return n
}

func TestFullSocketLosesNoDatagram(t *testing.T) {
	eachFullSocket(t, func(t *testing.T, a, b *program) {
		const count, size, room = 60, 1000, 1040
		srq := expect.Value(b.pd.NewSRQ(SRQConfig{Depth: count}))(t)
		qa, qb := a.newDatagramQP(nil), b.newDatagramQP(srq)
		var sends []Send
		for i := range count {
			b.receive(srq, uint64(i), b.at(i*room, room))
			s := a.datagram(uint64(i), b.addr, qb.Number(), 0)
			s.Segments = a.at(i*size, size-i) // unequal, so that they form no long trains
			sends = append(sends, s)
		}
		for i := range sends {
			sends[i].To = sends[0].To
		}
		want := bytes.Clone(a.memory)
		a.send(qa, sends...)
		clear(a.memory) // what waits is a copy

		e := qa.datagrams.sending
		e.mu.Lock()
		waiting, completed := !e.backlog.empty(), a.cq.queue.filled.Load()
		e.mu.Unlock()
		if waiting && completed {
			t.Error("datagrams completed before they had left")
		}
		// Nobody polls the sender, so its own goroutine must notice the room.
		for i := range count {
			b.want(uint64(i), work.Success)
			if !bytes.Equal(b.memory[i*room+40:][:size-i], want[i*size:][:size-i]) {
				t.Fatalf("datagram %d changed on the way", i)
			}
		}
		for i := range count {
			a.want(uint64(i), work.Success)
		}
	})
}

func TestFullSocketHoldsBackAConnection(t *testing.T) {
	eachFullSocket(t, func(t *testing.T, a, b *program) {
		qa, qb := connectPrograms(a, b)
		e := qa.reliable.Load().lock()
		socket := &countedSocket{Socket: e.socket}
		e.socket = socket
		e.unlock()

		// The responses to a READ heed no window of the sender's, so they come all at once.
		start := time.Now()
		b.send(qb, a.on(0, signaled(1, work.Read, b.at(0, len(b.memory)))))
		b.want(1, work.Success)
		e.mu.Lock()
		sends, kept, took := socket.sends, e.backlog.left, time.Since(start)
		e.mu.Unlock()
		if dropped := a.sendErrors(); dropped > 0 || kept == 0 || !bytes.Equal(a.memory, b.memory) {
			t.Errorf("%d trains were dropped and %d waited, or the data changed", dropped, kept)
		}
		if sends > 200+10*int(took.Milliseconds()) {
			t.Errorf("%d sends in %v: the engine spins on a full socket", sends, took)
		}
	})
}
