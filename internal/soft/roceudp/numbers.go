package roceudp

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"syscall"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/wire"
)

// Programs that connect by hand tell each other only an address and a queue pair number,
// and one process for each address can have UDP 4791. So each takes a UDP port of its
// own, a process port, and numbers its queue pairs 0xEPPNNN for port 0xF0PP.
const (
	portMark, portMarkMask   = 0xe00000, 0xf00000
	processPorts, qpsPerPort = 1 << 8, 1 << 12
	firstProcessPort         = 0xf000 // above Linux's ephemeral ports
	// A process takes further ports, for further cores, only among the last few. The rest
	// stay free for other processes.
	sparePorts = processPorts / 4

	// MaxQueuePairs bounds a process's queue pairs on process ports.
	MaxQueuePairs = 16 * qpsPerPort
)

// namesPort reports whether a queue pair number may name a process port. A card's may look so too.
func namesPort(number uint32) bool { return number&portMarkMask == portMark }

func portIndex(number uint32) int { return int(number / qpsPerPort % processPorts) }
func portOf(number uint32) uint16 { return uint16(firstProcessPort + portIndex(number)) }

// Random is unpredictable, because only such numbers keep strangers out of a connection.
func Random() uint64 {
	var b [8]byte
	_, _ = rand.Read(b[:]) // never fails
	return binary.LittleEndian.Uint64(b[:])
}

// numbers is the queue pair numbers that are taken.
type numbers struct {
	mu      sync.Mutex
	cores   map[uint32]int       // of each queue pair
	ports   map[int]*processPort // by index, for as long as each has queue pairs
	onPorts int
}

type processPort struct{ core, qps int }

func (n *numbers) coreOf(qp uint32) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cores[qp]
}

// take returns a free number that pick gives.
func (n *numbers) take(core int, pick func() uint32) uint32 {
	for {
		number := pick()
		if _, taken := n.cores[number]; !taken {
			n.cores[number] = core
			return number
		}
	}
}

// A QPN is a queue pair's number, and the process port that it names, if any. Its owner
// makes one call at a time.
type QPN struct {
	Number uint32
	table  *Table
	leases []Lease // one for each address
}

// Core returns the index of the queue pair's core.
func (q *QPN) Core() int { return q.table.numbers.coreOf(q.Number) }

// NewQPN returns a number for a queue pair that only the connection manager will connect.
// Queue pairs with different values of core run on different cores, as far as there are any.
func (t *Table) NewQPN(core int) *QPN {
	t.numbers.mu.Lock()
	defer t.numbers.mu.Unlock()
	return &QPN{table: t, Number: t.numbers.take(core%t.cores, func() uint32 {
		for {
			// 0 and 1 are for management, and the last for multicast.
			if number := 2 + uint32(Random()%(wire.MaxQP-2)); !namesPort(number) {
				return number
			}
		}
	})}
}

// NewQPNOnPort returns a number that names a process port, which it opens on each of addrs.
func (t *Table) NewQPNOnPort(core int, addrs []netip.Addr) (*QPN, error) {
	n := &t.numbers
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.onPorts >= MaxQueuePairs {
		return nil, fmt.Errorf("%w: a process may have %d queue pairs", provider.ErrQueueFull, MaxQueuePairs)
	}
	core %= t.cores
	for _, index := range n.candidates(core) {
		q := &QPN{table: t, Number: portMark | uint32(index*qpsPerPort)}
		if err := q.openPort(addrs); errors.Is(err, provider.ErrAddrInUse) {
			continue
		} else if err != nil {
			return nil, err
		}
		if n.ports[index] == nil {
			n.ports[index] = &processPort{core: core}
		}
		n.ports[index].qps++
		n.onPorts++
		q.Number = n.take(core, func() uint32 { return q.Number | uint32(Random()%qpsPerPort) })
		return q, nil
	}
	return nil, fmt.Errorf("%w: UDP ports %d to %d are all taken, and each process with queue pairs needs one",
		provider.ErrAddrInUse, firstProcessPort, firstProcessPort+processPorts-1)
}

// candidates returns the process ports that have room for a queue pair, the best first. New
// ones come in random order, so that a new process seldom inherits the peers of an old one.
func (n *numbers) candidates(core int) (indexes []int) {
	var otherCores []int
	for index, p := range n.ports {
		switch {
		case p.qps == qpsPerPort:
		case p.core == core:
			indexes = append(indexes, index)
		default:
			otherCores = append(otherCores, index)
		}
	}
	start := int(Random() % processPorts)
	addNew := func(first, count int) {
		for i := range count {
			if index := first + (start+i)%count; n.ports[index] == nil {
				indexes = append(indexes, index)
			}
		}
	}
	if len(otherCores) > 0 {
		addNew(processPorts-sparePorts, sparePorts)
		indexes = append(indexes, otherCores...)
	}
	addNew(0, processPorts-sparePorts)
	addNew(processPorts-sparePorts, sparePorts)
	return indexes
}

// openPort passes over an address that cannot be bound yet, as during IPv6's duplicate
// address detection. Its first use opens it.
func (q *QPN) openPort(addrs []netip.Addr) error {
	for _, local := range addrs {
		if _, err := q.portAt(local); err != nil && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			q.closePort()
			return err
		}
	}
	return nil
}

// portAt returns the queue pair's own lease on its process port at local.
func (q *QPN) portAt(local netip.Addr) (Lease, error) {
	for _, held := range q.leases {
		if held.port.key.addr.Addr() == local {
			return held, nil
		}
	}
	t, key := q.table, portKey{addr: netip.AddrPortFrom(local, portOf(q.Number))}
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.ports[key]; p != nil && !p.byProcess {
		return Lease{}, &portError{key.addr}
	}
	held, err := t.lease(key, 1, nil)
	if err == nil {
		held.port.byProcess, q.leases = true, append(q.leases, held)
	}
	return held, err
}

func (q *QPN) closePort() {
	for _, held := range q.leases {
		held.Release()
	}
	q.leases = nil
}

// Close gives the number back.
func (q *QPN) Close() {
	n := &q.table.numbers
	n.mu.Lock()
	defer n.mu.Unlock()
	q.closePort()
	if delete(n.cores, q.Number); namesPort(q.Number) {
		n.onPorts--
		if index := portIndex(q.Number); n.ports[index].qps == 1 {
			delete(n.ports, index)
		} else {
			n.ports[index].qps--
		}
	}
}
