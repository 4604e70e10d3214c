package tcp

import (
	"time"

	"golang.org/x/sys/unix"
)

func infoOf(fd uintptr) Info {
	info, err := unix.GetsockoptTCPConnectionInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_CONNECTION_INFO)
	if err != nil {
		return Info{}
	}
	return Info{RoundTrip: time.Duration(info.Srtt) * time.Millisecond, Retransmits: info.Txretransmitpackets, SegmentSize: int(info.Maxseg)}
}
