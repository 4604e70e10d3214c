package soft

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// Verbs programs tell each other only an address and a queue pair number, and one
// process per address can have UDP 4791. So each takes a slot, which is a UDP port of
// its own, and numbers its queue pairs 0xESSNNN for slot SS.
const (
	slotMark, slotMarkMask = 0xe00000, 0xf00000
	slotCount, qpsPerSlot  = 1 << 8, 1 << 12
	firstSlotPort          = 0xf000 // above Linux's ephemeral ports
)

// namesSlot reports whether a queue pair number may be a slot's. A card's may look so too.
func namesSlot(number uint32) bool { return number&slotMarkMask == slotMark }

func slotIndex(number uint32) int   { return int(number / qpsPerSlot % slotCount) }
func slotPort(number uint32) uint16 { return uint16(firstSlotPort + slotIndex(number)) }

// slots is a device's slots. One is held for as long as it has queue pairs, and its port
// is open only on the addresses that they have.
type slots struct {
	mu   sync.Mutex
	held map[int]map[uint32]bool // the queue pair numbers, by index
}

// enroll gives qp a number, and its slot's port on each of its addresses.
func (d *Device) enroll(qp *QP) error {
	s := &d.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.count() >= MaxQueuePairs {
		return fmt.Errorf("%w: a process may have %d queue pairs", provider.ErrQueueFull, MaxQueuePairs)
	}
	// A new slot is taken at random, so that a new process seldom inherits the peers of an old one.
	candidates, start := slices.Collect(maps.Keys(s.held)), int(random()%slotCount)
	for i := range slotCount {
		candidates = append(candidates, (start+i)%slotCount)
	}
	for _, index := range candidates {
		if len(s.held[index]) == qpsPerSlot {
			continue
		}
		if err := qp.openSlot(index); err == nil {
			qp.number = s.add(index)
			return nil
		} else if !errors.Is(err, provider.ErrAddrInUse) {
			return err
		}
	}
	return fmt.Errorf("%w: UDP ports %d to %d are all taken, and each process with queue pairs needs one",
		provider.ErrAddrInUse, firstSlotPort, firstSlotPort+slotCount-1)
}

func (s *slots) count() (n int) {
	for _, numbers := range s.held {
		n += len(numbers)
	}
	return n
}

// add returns a free number in a slot that has room.
func (s *slots) add(index int) uint32 {
	if s.held == nil {
		s.held = make(map[int]map[uint32]bool)
	}
	if s.held[index] == nil {
		s.held[index] = make(map[uint32]bool)
	}
	for {
		if number := slotMark | uint32(index*qpsPerSlot) | uint32(random()%qpsPerSlot); !s.held[index][number] {
			s.held[index][number] = true
			return number
		}
	}
}

// openSlot passes over an address that cannot be bound yet, as during IPv6's duplicate
// address detection. Its first use opens it.
func (qp *QP) openSlot(index int) error {
	qp.slotPort = uint16(firstSlotPort + index)
	for _, local := range qp.cfg.Addresses {
		if _, err := qp.slotLease(local); err != nil && !errors.Is(err, syscall.EADDRNOTAVAIL) {
			qp.closeSlot()
			return err
		}
	}
	return nil
}

// slotLease returns the queue pair's own lease on its slot's port at local.
func (qp *QP) slotLease(local netip.Addr) (lease, error) {
	for _, held := range qp.slotLeases {
		if held.engine.port.key.addr.Addr() == local {
			return held, nil
		}
	}
	held, err := qp.domain.device.sockets.leaseSlot(netip.AddrPortFrom(local, qp.slotPort))
	if err == nil {
		qp.slotLeases = append(qp.slotLeases, held)
	}
	return held, err
}

func (qp *QP) closeSlot() {
	for _, held := range qp.slotLeases {
		held.release()
	}
	qp.slotLeases = nil
}

func (s *sockets) leaseSlot(addr netip.AddrPort) (lease, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.ports[portKey{addr: addr}]; p != nil && !p.isSlot {
		return lease{}, &portError{addr}
	}
	held, err := s.leaseLocked(portKey{addr: addr}, nil)
	if err == nil {
		held.engine.port.isSlot = true
	}
	return held, err
}

func (d *Device) withdraw(qp *QP) {
	d.slots.mu.Lock()
	defer d.slots.mu.Unlock()
	qp.closeSlot()
	index := slotIndex(qp.number)
	if delete(d.slots.held[index], qp.number); len(d.slots.held[index]) == 0 {
		delete(d.slots.held, index)
	}
}
