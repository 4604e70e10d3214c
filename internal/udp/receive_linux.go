package udp

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// With GRO each buffer must hold a whole train, or its tail is lost.
	groBuffers, groBufferSize = 8, 64 << 10
	plainBuffers              = 32
	// One empty read only ends a drain; this many in a row are a spin.
	spinningAfter = 2
)

// A receiveBatch is the memory that recvmmsg fills.
type receiveBatch struct {
	headers  []mmsghdr
	slots    []receiveSlot
	arrivals []Arrival

	emptyReads int // in a row, up to spinningAfter
}

type receiveSlot struct {
	data    []byte
	vector  unix.Iovec
	control [controlSize]byte
	source  sockaddr
}

func (b *receiveBatch) init(gro bool) {
	count, size := plainBuffers, jumboSize
	if gro {
		count, size = groBuffers, groBufferSize
	}
	memory := make([]byte, count*size)
	b.headers, b.slots, b.arrivals = make([]mmsghdr, count), make([]receiveSlot, count), make([]Arrival, count)
	for i := range count {
		h, slot := &b.headers[i], &b.slots[i]
		slot.data = memory[i*size:][:size]
		slot.vector = vectorOf(slot.data)
		h.Name, h.Iov, h.Control = &slot.source[0], &slot.vector, &slot.control[0]
		h.SetIovlen(1)
		h.restoreLengths()
	}
}

// restoreLengths undoes what the kernel wrote to a header that it filled.
func (h *mmsghdr) restoreLengths() {
	h.Namelen = uint32(len(sockaddr{}))
	h.SetControllen(controlSize)
}

// fill reads into the batch, and returns how many entries now hold something.
//
// A spinning caller meets arrivals one by one, and recvmmsg would delay each
// by a fruitless try for a second. So the read that ends a spin takes just one.
func (b *receiveBatch) fill(fd int) (int, unix.Errno) {
	h := &b.headers[0]
	if b.emptyReads >= spinningAfter {
		size, _, errno := syscall.RawSyscall6(unix.SYS_RECVMSG, uintptr(fd), uintptr(unsafe.Pointer(h)), unix.MSG_DONTWAIT, 0, 0, 0)
		if errno != 0 {
			return 0, errno
		}
		h.size, b.emptyReads = uint32(size), 0
		return 1, 0
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVMMSG, uintptr(fd),
		uintptr(unsafe.Pointer(h)), uintptr(len(b.headers)), unix.MSG_DONTWAIT, 0, 0)
	if errno != 0 {
		b.emptyReads++
		return 0, errno
	}
	b.emptyReads = 0
	return int(n), 0
}

func (s *tunedSocket) Receive() []Arrival {
	b, n := &s.in, 0
	filled, errno := b.fill(s.fd)
	for i := range filled {
		h, slot := &b.headers[i], &b.slots[i]
		// Without its control data, a train would pass for one datagram.
		if size := int(h.size); size > 0 && h.Flags&(unix.MSG_TRUNC|unix.MSG_CTRUNC) == 0 {
			a := &b.arrivals[n]
			a.Data, a.Stride = slot.data[:size:size], size
			a.Src, a.Dst = slot.source.addrPort(&s.zones), s.addr.Addr()
			a.readControl(slot.control[:h.Controllen], &s.zones)
			n++
		}
		h.restoreLengths()
	}
	if errno != 0 && errno != unix.EAGAIN || s.errorsQueued.Load() {
		return s.appendRefusals(b.arrivals[:n:n])
	}
	return b.arrivals[:n]
}
