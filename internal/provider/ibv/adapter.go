//go:build linux && (amd64 || arm64) && !noverbs

package ibv

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

// An adapter is an open device. Opening one is slow and its ports must compare
// equal over time, so it keeps its two descriptors for the life of the process.
type adapter struct {
	name    string
	context *abi.Context
	attr    abi.DeviceAttr
	iwarp   bool
	quirks  quirks
	ports   []*port
	removed atomic.Bool
	events  events

	// The tables find the subject of an event. They also keep what the program
	// forgot to close from the garbage collector, while the device can write to it.
	mu      sync.Mutex
	cqs     map[uintptr]*completionQueue
	qps     map[*queuePair]struct{}
	regions map[*region]struct{}
}

var adapters struct {
	sync.Mutex
	byName map[string]*adapter
}

func openAdapter(name string) (*adapter, error) {
	if err := loadVerbs(); err != nil {
		return nil, err
	}
	adapters.Lock()
	defer adapters.Unlock()
	if a := adapters.byName[name]; a != nil && !a.removed.Load() {
		return a, nil
	}
	context, err := openContext(name)
	if err != nil {
		return nil, err
	}
	a, err := newAdapter(name, context)
	if err != nil {
		verbs.closeDevice(context)
		return nil, err
	}
	if adapters.byName == nil {
		adapters.byName = make(map[string]*adapter)
	}
	adapters.byName[name] = a
	return a, nil
}

func openContext(name string) (*abi.Context, error) {
	var count int32
	devices := verbs.getDeviceList(&count)
	if devices == nil {
		return nil, explainUnlisted(name)
	}
	defer verbs.freeDeviceList(devices)
	for _, device := range unsafe.Slice(devices, count) {
		if nameOf(device) == name {
			context, err := create(func() *abi.Context { return verbs.openDevice(device) })
			if err != nil {
				return nil, explainUnopened(name, err)
			}
			return context, nil
		}
	}
	return nil, explainUnlisted(name)
}

func nameOf(device *abi.Device) string { return unix.ByteSliceToString(device.Name[:]) }

func newAdapter(name string, context *abi.Context) (*adapter, error) {
	a := &adapter{
		name: name, context: context, iwarp: context.Device.Transport == abi.IBV_TRANSPORT_IWARP,
		cqs: make(map[uintptr]*completionQueue), qps: make(map[*queuePair]struct{}), regions: make(map[*region]struct{}),
	}
	if !a.iwarp && context.Device.Transport != abi.IBV_TRANSPORT_IB {
		return nil, a.lacks("reliable connections")
	}
	if err := status(func() int32 { return verbs.queryDevice(context, &a.attr) }); err != nil {
		return nil, fmt.Errorf("query %s: %w", name, err)
	}
	a.quirks = quirksByVendor[a.attr.Vendor]
	for i := range a.attr.Ports {
		p, err := newPort(a, i+1)
		if err != nil {
			return nil, err
		}
		a.ports = append(a.ports, p)
	}
	return a, nil
}

func (a *adapter) port(number int) (*port, error) {
	if number < 1 || number > len(a.ports) {
		return nil, fmt.Errorf("%s has no port %d; its ports are 1 to %d", a.name, number, len(a.ports))
	}
	return a.ports[number-1], nil
}

// locked runs f, which must not block, with the tables locked.
func (a *adapter) locked(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f()
}

func checkUsable(device string) error {
	_, err := openAdapter(device)
	return err
}
