package udp

import (
	"math"
	"net/netip"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

type descriptor = int

// predictsIPv4Header holds because an unconnected socket that forbids
// fragments sends ID 0, and segmentation counts up from there.
const predictsIPv4Header = true

func setOption(fd, level, option, value int) error {
	return os.NewSyscallError("setsockopt", unix.SetsockoptInt(fd, level, option, value))
}

// prepare sets what every data socket needs before it is bound, and returns
// the granted receive buffer.
func prepare(fd int, is6 bool, buffer int) (granted int, err error) {
	if err := forbidFragments(fd, is6); err != nil {
		return 0, err
	}
	if is6 {
		// Some peers send a zero UDP checksum. Sandboxes may lack the option,
		// and everything else works without it.
		_ = setOption(fd, unix.IPPROTO_UDP, unix.UDP_NO_CHECK6_RX, 1)
	}
	if _, err := sizeBuffer(fd, unix.SO_SNDBUF, unix.SO_SNDBUFFORCE, buffer); err != nil {
		return 0, err
	}
	return sizeBuffer(fd, unix.SO_RCVBUF, unix.SO_RCVBUFFORCE, buffer)
}

func forbidFragments(fd int, is6 bool) error {
	if !is6 {
		return setOption(fd, unix.IPPROTO_IP, unix.IP_MTU_DISCOVER, unix.IP_PMTUDISC_DO)
	}
	if err := setOption(fd, unix.IPPROTO_IPV6, unix.IPV6_MTU_DISCOVER, unix.IPV6_PMTUDISC_DO); err != nil {
		return err
	}
	_ = setOption(fd, unix.IPPROTO_IPV6, unix.IPV6_DONTFRAG, 1) // only makes the refusal earlier
	return nil
}

// bindToInterface does nothing for index 0. Before Linux 5.7 it needs CAP_NET_RAW, and without
// that the routing table chooses.
func bindToInterface(fd, index int) {
	if index != 0 {
		_ = setOption(fd, unix.SOL_SOCKET, unix.SO_BINDTOIFINDEX, index)
	}
}

// reportICMP asks for every ICMP error. Linux otherwise hides "host unreachable" from a
// connected socket, and all of them from an unconnected one.
func reportICMP(fd int, is6 bool) error {
	if is6 {
		return setOption(fd, unix.IPPROTO_IPV6, unix.IPV6_RECVERR, 1)
	}
	return setOption(fd, unix.IPPROTO_IP, unix.IP_RECVERR, 1)
}

// sizeBuffer returns what Linux granted: twice the request, unless a sysctl
// clamps it and the process lacks CAP_NET_ADMIN to force it.
func sizeBuffer(fd, option, force, size int) (int, error) {
	if err := setOption(fd, unix.SOL_SOCKET, option, size); err != nil {
		return 0, err
	}
	granted, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
	if err == nil && granted/2 < size && setOption(fd, unix.SOL_SOCKET, force, size) == nil {
		granted, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, option)
	}
	return granted, os.NewSyscallError("getsockopt", err)
}

// kernelQueue reads the receive buffer's use, and the socket's drop count, which wraps.
func kernelQueue(fd int) (queued int, drops uint32, ok bool) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	_, _, errno := unix.RawSyscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
		uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
	return int(info[unix.SK_MEMINFO_RMEM_ALLOC]), info[unix.SK_MEMINFO_DROPS], errno == 0
}

// dropNonLoopback makes a socket for a loopback address drop what did not come through a
// loopback interface. Under route_localnet, which kube-proxy sets, Linux delivers
// other machines' packets to 127.0.0.0/8.
func dropNonLoopback(fd int, local netip.Addr) {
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
