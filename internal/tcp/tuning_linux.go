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
// for its next try until 12.6 s after an outage of 7 s began. The kernel is also told when to give up,
// which is otherwise after a number of tries.
func (s *linuxSocket) SetPeerTimeout(d time.Duration) {
	s.setOption(tcpRTOMaxMS, min(max(d/16, leastRTOMax), usualRTOMax).Milliseconds())
	_ = unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(min(max(d, leastRTOMax).Milliseconds(), math.MaxInt32)))
}

// SetQuickAcks needs only the one option, as Linux keeps its delay of ACKs below the least timeout.
func (s *linuxSocket) SetQuickAcks(on bool) bool {
	if on {
		return s.setOption(tcpRTOMinUS, quickRTO.Microseconds())
	}
	s.setOption(tcpRTOMinUS, usualRTO.Microseconds())
	return false
}

const (
	// checkInterval is how many bytes are sent between two looks at a connection.
	checkInterval = 4 << 20
	// A path is fast from fastRate bytes a second on, and short below shortPath.
	fastRate  = 2_000_000_000 / 8
	shortPath = time.Millisecond
	// A path is lossy if more than one segment in lossRatio is sent again.
	lossRatio = 500
)

// A congestionTuner leaves BBR while a path is short, fast and clean. There BBR's pacing costs
// more than half the speed. On any other path BBR is the better, so it comes back with the first losses.
type congestionTuner struct {
	unchecked         int // bytes
	state             tunerState
	segments, repeats uint32 // at the last check
}

type tunerState uint8

const (
	watching tunerState = iota
	leftBBR
	settled
)

func (t *congestionTuner) check(s *linuxSocket) {
	if t.unchecked = 0; t.state == settled {
		return
	}
	info := tcpInfo(s.fd)
	lossy := (info.Total_retrans-t.repeats)*lossRatio > info.Data_segs_out-t.segments
	t.segments, t.repeats = info.Data_segs_out, info.Total_retrans
	use := func(name string) bool {
		return unix.SetsockoptString(s.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, name) == nil
	}
	switch {
	case t.state == leftBBR && lossy:
		t.state = settled
		use("bbr")
	case t.state == watching && !lossy && info.Delivery_rate >= fastRate && microseconds(info.Min_rtt) < shortPath:
		// Without root a program may choose Reno, the default, and whatever else the administrator allows.
		t.state = settled
		if name, _ := unix.GetsockoptString(s.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION); name == "bbr" && (use("cubic") || use("reno")) {
			t.state = leftBBR
		}
	}
}
