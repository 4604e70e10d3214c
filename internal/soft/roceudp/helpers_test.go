package roceudp

import (
	"bytes"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/roce/congestion"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/shard"
	"github.com/verbena-rdma/verbena/internal/udp"
	"github.com/verbena-rdma/verbena/internal/udp/udptest"
)

const (
	// patience only bounds a failure.
	patience = 30 * time.Second
	// The first PSN of every test's connections is just before the wrap.
	firstPSN = 0xfffffe
	testQKey = 0x11111111
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func needManyLoopbacks(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux's loopback addresses")
	}
}

// newTable returns a table for two cores, which must hold nothing when the test has ended.
func newTable(t *testing.T) *Table {
	table := NewTable(udp.System(udp.Config{}), mono.System)
	table.cores = 2
	t.Cleanup(func() {
		n := &table.numbers
		n.mu.Lock()
		defer n.mu.Unlock()
		table.mu.Lock()
		defer table.mu.Unlock()
		if ports, qps := len(table.ports), len(n.cores); ports+qps+len(n.ports)+n.onPorts > 0 {
			t.Errorf("the table still has %d ports and %d queue pairs", ports, qps)
		}
	})
	return table
}

func newQPN(t *testing.T, table *Table, core int, addrs ...netip.Addr) *QPN {
	t.Helper()
	q := expect.Value(table.NewQPNOnPort(core, addrs))(t)
	t.Cleanup(q.Close)
	return q
}

func listenUDP(t *testing.T, addr netip.Addr, port uint16) *net.UDPConn {
	t.Helper()
	socket := expect.Value(net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, port))))(t)
	t.Cleanup(func() { socket.Close() })
	return socket
}

// A batch is large, and some tests seal thousands of packets.
var batches = sync.Pool{New: func() any { return new(wire.Batch) }}

// seal returns p's bytes, with a good ICRC.
func seal(flow *wire.Flow, p wire.Packet) []byte {
	batch := batches.Get().(*wire.Batch)
	defer batches.Put(batch)
	batch.Reset()
	batch.AddCopy(flow, 0, &p)
	return bytes.Join(batch.Trains()[0].Parts, nil)
}

// A queuePair stands in for the device. It always has a receive, and no other memory.
type queuePair struct {
	t *testing.T
	*QPN
	addr     netip.Addr
	shard    atomic.Pointer[shard.Shard]
	conn     *conn // nil for UD
	dcqcn    *congestion.Params
	buffer   [1024]byte
	received chan []byte
}

func newQueuePair(t *testing.T) *queuePair {
	qp := &queuePair{t: t, addr: udptest.OwnLoopback(t), received: make(chan []byte, 64)}
	qp.QPN = newQPN(t, newTable(t), 0, qp.addr)
	return qp
}

// open makes it an RC queue pair, and takes over the path's lease.
func (qp *queuePair) open(path *Path, remoteQP uint32, canSend bool) {
	defer path.Release()
	qp.shard.Store(path.Shard())
	defer qp.Lock().Unlock()
	qp.conn = expect.Value(path.Open(qp.Number, qp, shard.ConnConfig{
		RemoteQP: remoteQP, SendPSN: firstPSN, RecvPSN: firstPSN, MTU: 1024, Timeout: time.Hour, CanSend: canSend, DCQCN: qp.dcqcn,
	}))(qp.t).(*conn)
	qp.t.Cleanup(func() {
		s := qp.Lock()
		qp.conn.Fail()
		defer qp.conn.Close()()
		s.Unlock()
	})
}

func (qp *queuePair) pathTo(remote netip.Addr, number uint32) *Path {
	return expect.Value(qp.PathTo(Address{Local: qp.addr, Remote: remote}, number, 1024))(qp.t)
}

// listen makes it a UD queue pair.
func (qp *queuePair) listen() *Datagrams {
	d := qp.NewDatagrams(qp, []netip.Addr{qp.addr})
	d.Listen()
	qp.t.Cleanup(d.Close)
	return d
}

// Lock and the methods below implement [shard.Host] and [DatagramHost].
func (qp *queuePair) Lock() *shard.Shard {
	for {
		s := qp.shard.Load()
		if s.Lock(); qp.shard.Load() == s {
			return s
		}
		s.Unlock()
	}
}

func (qp *queuePair) NextReceive() (uint64, []work.Buffer, work.Status, bool) {
	return 0, []work.Buffer{{Data: qp.buffer[:]}}, work.Success, true
}

func (qp *queuePair) CompleteRecv(_ uint64, _ work.Status, m work.Message) {
	qp.received <- bytes.Clone(qp.buffer[:m.Len])
}

func (qp *queuePair) Receive(_ *shard.Shard, _ *wire.Flow, p *wire.Packet) bool {
	qp.received <- bytes.Clone(p.Payload)
	return true
}

func (qp *queuePair) MoveTo(s *shard.Shard)                              { qp.shard.Store(s) }
func (qp *queuePair) Failed(status work.Status)                          { qp.t.Errorf("the connection failed with %q", status) }
func (qp *queuePair) Broken(cause error)                                 { qp.t.Error(cause) }
func (*queuePair) Takes(qkey uint32) bool                                { return qkey == testQKey }
func (*queuePair) Resolve(uint32, uint64, uint32, work.Access) []byte    { return nil }
func (*queuePair) Invalidate(uint32) bool                                { return false }
func (*queuePair) CompleteSend(uint64, work.Status, work.Opcode, uint32) {}
func (*queuePair) FirstRequest()                                         {}
func (*queuePair) ReceivesPosted() uint32                                { return 0 }
func (*queuePair) WatchReceives()                                        {}
func (*queuePair) Flushed()                                              {}
