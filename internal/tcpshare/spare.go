package tcpshare

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/verbena-rdma/verbena/internal/iwarp"
)

// An iWARP device that listens answers TCP at its port number, and speaks only MPA there. So the
// process's other protocols take a spare port. A dialer learns of that with an MPA request whose private
// data is spareMagic, which the device's listener rejects with spareMagic and the number.
const spareMagic = "\x89VRBPORT"

// answerTime is far more than a listener takes. Another program may never answer.
const answerTime = 2 * time.Second

// An ORD of 10 is a newline, at which a web server refuses the question at once.
var question = (&iwarp.Startup{CRC: true, Revision: 2, Enhanced: true, IRD: 1, ORD: 10, PrivateData: []byte(spareMagic)}).Append(nil)

// IsOpen reports whether the process has listeners at addr.
func IsOpen(addr netip.AddrPort) bool {
	mu.Lock()
	defer mu.Unlock()
	return ports[addr] != nil
}

// ListenSpare is for an addr at which an iWARP device listens. Until the result is closed, listeners for
// addr get the connections of a spare port: the preferred one, or any if that is 0 or taken. They also get those
// of addr itself, on the interfaces where the kernel still has it.
func ListenSpare(addr netip.AddrPort, preferred uint16) (net.Listener, error) {
	mu.Lock()
	defer mu.Unlock()
	if ports[addr] != nil {
		return nil, fmt.Errorf("listen tcp %v: %w", addr, syscall.EADDRINUSE)
	}
	spare, err := listenOn(netip.AddrPortFrom(addr.Addr(), preferred), net.ListenConfig{})
	if err != nil {
		if spare, err = listenOn(netip.AddrPortFrom(addr.Addr(), 0), net.ListenConfig{}); err != nil {
			return nil, err
		}
	}
	sockets := []net.Listener{spare}
	if own, err := listenOn(addr, net.ListenConfig{}); err == nil {
		sockets = append(sockets, own)
	} else if addr.Addr().IsUnspecified() {
		sockets = append(sockets, listenOnFreeInterfaces(addr)...)
	}
	ports[addr] = newPort(addr, identifyTime, sockets...)
	return ports[addr].addListener(&listener{}), nil // which no magic leads to
}

// AsksForSpare reports whether the private data of an MPA request is the question.
func AsksForSpare(privateData []byte) bool { return bytes.HasPrefix(privateData, []byte(spareMagic)) }

// DescribeSpare returns the private data with which to reject the question. spare is from [ListenSpare], or nil.
func DescribeSpare(spare net.Listener) string {
	var number uint16
	if ln, ok := spare.(*listener); ok {
		number = numberOf(ln.port.sockets[0])
	}
	return string(binary.BigEndian.AppendUint16([]byte(spareMagic), number))
}

// readQuestion reads on for as long as a connection's start is that of the question.
func readQuestion(conn net.Conn, start []byte) (_ []byte, asked bool) {
	for len(start) < len(question) && bytes.HasPrefix(question, start) {
		more := make([]byte, len(question)-len(start))
		n, err := conn.Read(more)
		if start = append(start, more[:n]...); err != nil {
			break
		}
	}
	return start, bytes.Equal(start, question)
}

// Dial connects to the listeners at address, or on their spare port. A timeout that is not 0 bounds
// each step. It does not ask if it is told that they have a key, as they then keep the port itself.
func Dial(ctx context.Context, address string, timeout time.Duration, keyed bool) (net.Conn, error) {
	return DialFrom(ctx, netip.Addr{}, address, timeout, keyed)
}

// DialFrom is [Dial] from a local address, unless that is the zero value.
func DialFrom(ctx context.Context, local netip.Addr, address string, timeout time.Duration, keyed bool) (net.Conn, error) {
	dialer := net.Dialer{Timeout: timeout}
	if local.IsValid() {
		dialer.LocalAddr = net.TCPAddrFromAddrPort(netip.AddrPortFrom(local, 0))
	}
	conn, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil || keyed {
		return conn, err
	}
	patience := answerTime
	if timeout > 0 {
		patience = min(patience, timeout/2)
	}
	target := conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	spare, onDevice := askForSpare(ctx, conn, patience)
	switch {
	case !onDevice:
		return dialer.DialContext(ctx, "tcp", target.String())
	case spare == 0:
		return nil, fmt.Errorf("%w: an iWARP device has TCP port %d, and its program takes nothing else", syscall.ECONNREFUSED, target.Port())
	}
	if conn, err = dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(target.Addr(), spare).String()); err != nil {
		return nil, fmt.Errorf("%w (an iWARP device has TCP port %d, so the firewall must let in TCP %d too)", err, target.Port(), spare)
	}
	return conn, nil
}

// askForSpare closes conn.
func askForSpare(ctx context.Context, conn net.Conn, patience time.Duration) (number uint16, onDevice bool) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	err := conn.SetDeadline(time.Now().Add(patience))
	if _, written := conn.Write(question); errors.Join(err, written) != nil {
		return 0, false
	}
	answer, err := iwarp.ReadStartup(conn, true)
	if err != nil || !answer.Rejected || !AsksForSpare(answer.PrivateData) || len(answer.PrivateData) < len(spareMagic)+2 {
		return 0, false
	}
	return binary.BigEndian.Uint16(answer.PrivateData[len(spareMagic):]), true
}
