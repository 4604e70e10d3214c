package tcp

import "golang.org/x/sys/unix"

const (
	// checkInterval is how many bytes are sent between two looks at a connection.
	checkInterval = 4 << 20
	// A path is fast from fastRate bytes a second on.
	fastRate = 2_000_000_000 / 8
	// A path is lossy if more than one segment in lossRatio is lost, at lossyChecks looks in a row.
	// One look is not enough: the news that a retransmission was needless may come after it.
	lossRatio, lossyChecks = 500, 2
	// maxPatience is the most clean looks that a path needs, before BBR is left again.
	maxPatience = 256
)

// A congestionTuner leaves BBR while a path is short, fast and clean. There BBR's pacing costs
// more than half the speed. On any other path BBR is the better, so losses bring it back.
type congestionTuner struct {
	unchecked int  // bytes
	idle      bool // the system does not use BBR, or allows nothing else

	leftBBR        bool
	streak         int    // looks in a row that favoured a change
	patience       int    // the streak to exceed before leaving BBR; it grows with each return
	segments, lost uint32 // at the last look
}

// wantsChange takes one look. A retransmission that the peer reports as a duplicate (RFC 2883)
// shows reordering, not loss, and a veth has much of that under pacing.
func (t *congestionTuner) wantsChange(info *unix.TCPInfo) bool {
	lost := info.Total_retrans - info.Dsack_dups
	lossy := int64(int32(lost-t.lost))*lossRatio > int64(info.Data_segs_out-t.segments)
	t.segments, t.lost = info.Data_segs_out, lost
	favoured, needed := lossy, lossyChecks
	if !t.leftBBR {
		favoured, needed = !lossy && info.Delivery_rate >= fastRate && microseconds(info.Min_rtt) < ShortPath, t.patience+1
	}
	if t.streak++; !favoured {
		t.streak = 0
	}
	if t.streak < needed {
		return false
	}
	if t.streak, t.leftBBR = 0, !t.leftBBR; !t.leftBBR {
		t.patience = min(2*t.patience+1, maxPatience)
	}
	return true
}

func (t *congestionTuner) check(fd int) {
	if t.unchecked = 0; t.idle {
		return
	}
	use := func(name string) bool {
		return unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, name) == nil
	}
	switch info := tcpInfo(fd); {
	case !t.wantsChange(&info):
	case t.leftBBR:
		// Without root a program may choose Reno, the default, and whatever else the administrator allows.
		name, _ := unix.GetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION)
		t.idle = name != "bbr" || !use("cubic") && !use("reno")
	default:
		use("bbr")
	}
}
