package tcp

import (
	"math"
	"time"

	"golang.org/x/sys/unix"
)

// Options of Linux 6.15, from include/uapi/linux/tcp.h. Older kernels refuse them.
const tcpRTOMaxMS, tcpRTOMinUS = 44, 45

const (
	quickRTO, usualRTO = 5 * time.Millisecond, 200 * time.Millisecond
	// leastRTOMax is the lowest limit that Linux takes, and usualRTOMax its default.
	leastRTOMax, usualRTOMax = time.Second, 2 * time.Minute
)

func (s *linuxSocket) setOption(option int, value int64) bool {
	return s.tuned && unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, option, int(min(value, math.MaxInt32))) == nil
}

// SetPeerTimeout bounds the doubling of the retransmission timeout. Otherwise TCP would be waiting
// for its next try until 12.6 s after an outage of 7 s began. The kernel gives up after a number of
// tries, which would then come too soon, so it is told a time.
func (s *linuxSocket) SetPeerTimeout(d, patience time.Duration) {
	s.setOption(tcpRTOMaxMS, min(max(d/16, leastRTOMax), usualRTOMax).Milliseconds())
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(min(patience.Milliseconds(), math.MaxInt32)))
}

// SetQuickAcks needs only the one option, as Linux keeps its delay of ACKs below the least timeout.
func (s *linuxSocket) SetQuickAcks(on bool) bool {
	if on {
		return s.setOption(tcpRTOMinUS, quickRTO.Microseconds())
	}
	s.setOption(tcpRTOMinUS, usualRTO.Microseconds())
	return false
}
