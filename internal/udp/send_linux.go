package udp

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	sendBatchSize = 32
	// maxVectors is the kernel's limit for one message, and ours for one batch.
	maxVectors = 1024
	// Up to smallTrain bytes, copying parts together is cheaper than gathering them.
	smallTrain = 512

	udpHeaderSize, ipv4HeaderSize, ipv6HeaderSize = 8, 20, 40
)

// A sendBatch is the memory that describes trains to the kernel.
type sendBatch struct {
	headers [sendBatchSize]mmsghdr
	slots   [sendBatchSize]sendSlot
	vectors [maxVectors]unix.Iovec
	used    int // vectors
	scratch []byte
	// firstDst is the address in the first header, if that is valid.
	firstDst netip.AddrPort
}

type sendSlot struct {
	control [controlSize]byte
	dst     sockaddr
}

func (b *sendBatch) init() {
	b.scratch = make([]byte, 0, smallTrain)
	for i := range b.headers {
		b.headers[i].Name, b.headers[i].Control = &b.slots[i].dst[0], &b.slots[i].control[0]
	}
}

func vectorOf(p []byte) unix.Iovec {
	v := unix.Iovec{Base: unsafe.SliceData(p)}
	v.SetLen(len(p))
	return v
}

func (s *linuxSocket) Send(trains []Train) (sent int, err error) {
	if s.full.Load() {
		s.full.Store(false)
	}
	if s.tos.streak >= adoptAfter {
		s.tos.adopt(s.fd, s.addr.Addr().Is6())
	}
	if len(trains) == 1 && s.sendAgain(&trains[0]) {
		return 1, nil
	}
	for sent < len(trains) {
		t := &trains[sent]
		n, err := s.describe(trains[sent:])
		if n == 0 {
			return sent, sendError(t.Dst, err)
		}
		// After a partial send the kernel forgets the error; the next call gets it again.
		n, errno := s.transmitWithRetries(n)
		s.out.reset()
		switch {
		case errno == 0:
			sent += n
		case errno == unix.EAGAIN:
			s.markFull()
			return sent, ErrFull
		case errno != unix.EINTR:
			s.zones = zoneCache{} // the interface may have come back under another index
			return sent, sendError(t.Dst, s.diagnose(t, errno))
		}
	}
	return sent, nil
}

// sendAgain is the short way for a lone datagram to the same peer as before, which needs no
// control message. It reports whether t has left. If not, the long way finds out why.
func (s *linuxSocket) sendAgain(t *Train) bool {
	b := &s.out
	if t.Dst != b.firstDst || !t.Dst.IsValid() || t.Src != s.addr.Addr() || t.TOS != s.tos.current ||
		t.Interface != 0 || len(t.Parts) != 1 || t.segmented(len(t.Parts[0])) {
		return false
	}
	h, data := &b.headers[0], t.Parts[0]
	_, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(s.fd), uintptr(unsafe.Pointer(unsafe.SliceData(data))),
		uintptr(len(data)), unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(h.Name)), uintptr(h.Namelen))
	if s.tos.streak = 0; errno != 0 && errno != unix.EAGAIN {
		s.errorsQueued.Store(true)
	}
	return errno == 0
}

// describe fills the batch with leading trains, and returns how many. It stops
// at one that cannot be sent, and says why.
func (s *linuxSocket) describe(trains []Train) (n int, err error) {
	b := &s.out
	for ; n < min(len(trains), sendBatchSize); n++ {
		t := &trains[n]
		if n > 0 && b.used+len(t.Parts) >= maxVectors {
			break
		}
		size := t.size()
		if err := s.address(n, t, size); err != nil {
			return n, err
		}
		first := b.used
		// There is one scratch buffer, so only the first train may use it.
		if n == 0 && (size <= smallTrain || len(t.Parts) > maxVectors) {
			data, err := t.joined(&b.scratch)
			if err != nil {
				return n, err
			}
			b.addVector(data)
		} else {
			for _, p := range t.Parts {
				b.addVector(p)
			}
		}
		b.headers[n].Iov = &b.vectors[first]
		b.headers[n].SetIovlen(b.used - first)
	}
	return n, nil
}

func (b *sendBatch) addVector(p []byte) {
	b.vectors[b.used] = vectorOf(p)
	b.used++
}

// address writes t's destination and control messages to entry i of the batch.
func (s *linuxSocket) address(i int, t *Train, size int) error {
	if err := t.check(s.addr.Addr(), size, s.caps.MaxSegments); err != nil {
		return err
	}
	h, slot := &s.out.headers[i], &s.out.slots[i]
	if i == 0 {
		s.out.firstDst = netip.AddrPort{}
	}
	if err := slot.dst.set(t.Dst, &s.zones); err != nil {
		return err
	}
	control := slot.control[:0]
	if t.segmented(size) { // some drivers refuse the option on one datagram
		control = addSegmentSize(control, t.Stride)
	}
	if s.tos.differs(t.TOS) {
		control = addTOS(control, t.TOS, slot.dst.is6())
	}
	// Unlike a socket that is bound to an interface, this still takes replies that arrive on another.
	if (s.wildcard || t.Interface != 0) && t.Src.IsValid() {
		index, err := s.zones.indexOf(t.Src)
		if err != nil {
			return err
		}
		control = addSource(control, t.Src, cmp.Or(index, uint32(t.Interface)))
	}
	h.Namelen = slot.dst.size()
	if h.SetControllen(len(control)); i == 0 {
		s.out.firstDst = t.Dst
	}
	return nil
}

// transmit sends the first n entries of the batch by the cheapest call that can.
func (s *linuxSocket) transmit(n int) (sent int, errno unix.Errno) {
	b, fd := &s.out, uintptr(s.fd)
	h, count := &b.headers[0], uintptr(1)
	switch {
	case n > 1:
		count, _, errno = syscall.RawSyscall6(unix.SYS_SENDMMSG, fd, uintptr(unsafe.Pointer(h)), uintptr(n), unix.MSG_DONTWAIT, 0, 0)
	case h.Iovlen == 1 && h.Controllen == 0:
		_, _, errno = syscall.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(h.Iov.Base)), uintptr(h.Iov.Len),
			unix.MSG_DONTWAIT, uintptr(unsafe.Pointer(h.Name)), uintptr(h.Namelen))
	default:
		_, _, errno = syscall.RawSyscall6(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(h)), unix.MSG_DONTWAIT, 0, 0, 0)
	}
	return int(count), errno
}

func (b *sendBatch) reset() {
	clear(b.vectors[:b.used]) // do not keep the caller's memory alive
	b.used = 0
}

func (s *linuxSocket) diagnose(t *Train, errno unix.Errno) error {
	switch {
	case s.fd < 0:
		return net.ErrClosed
	case errno == unix.EMSGSIZE && !exceedsRoute(t): // ICMP about another datagram
		return errno
	case errno != unix.EIO && errno != unix.EINVAL, !t.segmented(t.size()):
		return explain(errno)
	case errno == unix.EINVAL && exceedsRoute(t): // before Linux 6.14, in place of EMSGSIZE
		return fmt.Errorf("%w (%w)", ErrTooBig, errno)
	}
	return fmt.Errorf("%w (%w)", ErrNoGSO, errno)
}

func exceedsRoute(t *Train) bool {
	headers := ipv4HeaderSize + udpHeaderSize
	if t.Dst.Addr().Is6() {
		headers = ipv6HeaderSize + udpHeaderSize
	}
	datagram := t.size()
	if t.segmented(datagram) {
		datagram = t.Stride
	}
	path, err := Source{t.Src, t.Interface}.Route(t.Dst.Addr())
	return err == nil && headers+datagram > path.MTU
}

// adoptAfter is how many trains in a row must have one TOS for it to become the socket's.
const adoptAfter = 32

// A defaultTOS keeps the commonest TOS in the socket's option, so that trains need no
// control message for it, and a lone datagram can leave by the cheapest call.
type defaultTOS struct {
	current, candidate byte
	streak             int // trains in a row with the candidate's TOS
}

// differs reports whether a train needs a control message for its TOS.
func (d *defaultTOS) differs(tos byte) bool {
	if tos == d.current || tos != d.candidate {
		d.candidate, d.streak = tos, 0
		return tos != d.current
	}
	d.streak++
	return true
}

// adopt makes the candidate the socket's TOS. It must not run while the batch holds
// unsent trains, as their control messages assume the current one.
func (d *defaultTOS) adopt(fd int, is6 bool) {
	level, option := unix.IPPROTO_IP, unix.IP_TOS
	if is6 {
		level, option = unix.IPPROTO_IPV6, unix.IPV6_TCLASS
	}
	if d.streak = 0; setOption(fd, level, option, int(d.candidate)) == nil {
		d.current = d.candidate
	}
}
