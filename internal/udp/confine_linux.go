package udp

import (
	"math"
	"net/netip"

	"golang.org/x/sys/unix"
)

// confine makes a socket for a loopback address drop what did not come through a
// loopback interface. Under route_localnet, which kube-proxy sets, Linux delivers
// other machines' packets to 127.0.0.0/8.
func confine(fd int, local netip.Addr) {
	if !local.IsLoopback() || !local.Is4() {
		return
	}
	const hardwareType = 1<<32 - 0x1000 + 28 // SKF_AD_OFF + SKF_AD_HATYPE, in linux/filter.h
	program := [...]unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: hardwareType},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.ARPHRD_LOOPBACK, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: math.MaxUint32},
		{Code: unix.BPF_RET | unix.BPF_K},
	}
	// A sandbox that lacks socket filters lacks route_localnet too.
	_ = unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]})
}
