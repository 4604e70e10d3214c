//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// maxEvents is more than a connection has in its whole life.
const maxEvents = 8

// A cmID is the connection manager's counterpart of a socket.
type cmID struct {
	channel   *channel
	raw       *abi.CMID
	events    chan cmEvent
	requests  chan<- incoming // a listener's, set before it listens
	destroyed chan struct{}
	life      lifetime
}

// incoming is a connection request.
type incoming struct {
	id *cmID
	cmEvent
}

// do runs one of librdmacm's functions, unless the identifier has been destroyed.
func (id *cmID) do(f func(*abi.CMID) int32) error {
	id.life.mu.Lock()
	defer id.life.mu.Unlock()
	if id.life.freed {
		return net.ErrClosed
	}
	return status(func() int32 { return f(id.raw) })
}

func (id *cmID) bind(addr netip.AddrPort) error {
	return id.do(func(raw *abi.CMID) int32 { return rdmacm.bindAddr(raw, abi.NewSockaddr(addr)) })
}

func (id *cmID) disconnect() error {
	return id.do(func(raw *abi.CMID) int32 { return rdmacm.disconnect(raw) })
}

func setOption[T any](id *cmID, level, name int32, value T) error {
	return id.do(func(raw *abi.CMID) int32 {
		return rdmacm.setOption(raw, level, name, unsafe.Pointer(&value), unsafe.Sizeof(value))
	})
}

// setTrafficClass leaves the administrator's default in place for 0.
func (id *cmID) setTrafficClass(class uint8) error {
	if class == 0 {
		return nil
	}
	if err := setOption(id, abi.RDMA_OPTION_ID, abi.RDMA_OPTION_ID_TOS, class); err != nil {
		return fmt.Errorf("set the traffic class: %w", err)
	}
	return nil
}

// port returns our own opening of the identifier's device. A queue pair is only a
// number to the connection manager, so it need not be made in librdmacm's.
func (id *cmID) port() (*port, error) {
	return openPort(nameOf(id.raw.Context.Device), int(id.raw.Port))
}

func (id *cmID) localAddr() netip.AddrPort  { return (*abi.Sockaddr)(&id.raw.Local).AddrPort() }
func (id *cmID) remoteAddr() netip.AddrPort { return (*abi.Sockaddr)(&id.raw.Remote).AddrPort() }

// transitions returns the steps that connect a queue pair along the agreed path.
// The first repeats INIT, for the partition key.
func (id *cmID) transitions() ([]transition, error) {
	var steps []transition
	for _, state := range []uint32{abi.IBV_QPS_INIT, abi.IBV_QPS_RTR, abi.IBV_QPS_RTS} {
		t := transition{attr: abi.QPAttr{State: state}}
		if err := id.do(func(raw *abi.CMID) int32 { return rdmacm.initQPAttr(raw, &t.attr, &t.mask) }); err != nil {
			return nil, err
		}
		steps = append(steps, t)
	}
	return steps, nil
}

func (id *cmID) next(ctx context.Context) (cmEvent, error) {
	select {
	case event := <-id.events:
		return event, nil
	case <-id.destroyed:
		return cmEvent{}, net.ErrClosed
	case <-ctx.Done():
		return cmEvent{}, context.Cause(ctx)
	}
}

// destroy also has the kernel reject or disconnect, as the state requires.
func (id *cmID) destroy() {
	_ = id.life.end(func() int32 {
		c := id.channel
		manager.Lock()
		delete(c.ids, id.raw)
		manager.Unlock()
		close(id.destroyed)
		rdmacm.destroyID(id.raw) // waits for the watcher to give back its events
		manager.Lock()
		c.users--
		c.unlockAndCloseIfUnused()
		return 0
	})
}
