package udp

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"
)

// knockInterval is long enough for most round trips, and repeats soon after
// an answer is lost to the peer's ICMP rate limit.
const knockInterval = 300 * time.Millisecond

// Knock sends dst a datagram of size zero bytes, which must not be fragmented,
// and repeats it until it gets an ICMP or local error, or ctx ends. It returns an error
// that wraps ErrRefused, ErrTooBig, ErrUnreachable or ErrBlocked, or else
// ctx's own: a listener and a silent firewall look the same.
func Knock(ctx context.Context, dst netip.AddrPort, size int) error {
	return Source{}.Knock(ctx, dst, size)
}

// Knock is the function [Knock], with datagrams from s.
func (s Source) Knock(ctx context.Context, dst netip.AddrPort, size int) error {
	return runKnock(ctx, s, dst, size, func() {})
}

// KnockFirst starts a [Knock], and returns once its first datagram has left. A Linux
// router with no route answers a sender's first two packets with ICMP, and then none
// while they come faster than one a second, so the knock must precede other traffic.
func KnockFirst(ctx context.Context, dst netip.AddrPort) (result func() error) {
	var err error
	left, ended := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(ended)
		err = runKnock(ctx, Source{}, dst, 0, sync.OnceFunc(func() { close(left) }))
	}()
	select {
	case <-left:
	case <-ended:
	}
	return func() error {
		<-ended
		return err
	}
}

func runKnock(ctx context.Context, from Source, dst netip.AddrPort, size int, sent func()) error {
	err := knock(ctx, from, dst, size, sent)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("probe UDP %v with %d bytes: %w", dst, size, explain(err))
}

func knock(ctx context.Context, from Source, dst netip.AddrPort, size int, sent func()) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case size < 0:
		return errors.New("negative size")
	case size > maxIPPacket:
		return ErrTooBig
	}
	conn, err := dialForKnock(from, dst)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	// Windows calls a truncated reply "too big", so leave room for any.
	zeros, reply := make([]byte, size), make([]byte, maxIPPacket)
	for {
		if err := conn.SetReadDeadline(time.Now().Add(knockInterval)); err != nil {
			return err
		}
		_, err := conn.Write(zeros)
		sent()
		if errors.Is(err, errNoBuffers) { // a full queue is only a lost knock
			err = nil
		}
		for err == nil {
			_, err = conn.Read(reply)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return noteProhibition(conn, err)
		}
	}
}

func dialForKnock(from Source, dst netip.AddrPort) (*net.UDPConn, error) {
	ip, err := destination(dst.Addr())
	if err != nil {
		return nil, err
	}
	dst = netip.AddrPortFrom(ip, dst.Port())
	conn, err := from.dial(dst)
	if err != nil {
		return nil, err
	}
	if localAddr(conn) == dst {
		// The socket was given dst as its own address, so that port was free.
		conn.Close()
		return nil, ErrRefused
	}
	raw, err := conn.SyscallConn()
	if err == nil {
		err = withDescriptor(raw, func(fd descriptor) error {
			return errors.Join(forbidFragments(fd, ip.Is6()), reportICMP(fd, ip.Is6()))
		})
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}
