//go:build native

package main

// #include <infiniband/verbs.h>
import "C"

import (
	"fmt"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"github.com/verbena-rdma/verbena/native/netdev"
)

// An ibvDevice is a network interface, shown as an RDMA device with one port. It lasts as
// long as the process.
type ibvDevice struct {
	c *C.struct_ibv_device
	*netdev.Device
}

var (
	devicesMu sync.Mutex
	netdevs   netdev.Set
	choice    = netdev.ParseChoice(os.Getenv(netdev.ChoiceVariable))
	devices   = make(map[*netdev.Device]*ibvDevice)
)

func deviceOf(c *C.struct_ibv_device) *ibvDevice { return objectOf[ibvDevice](c) }

// listDevices looks at the interfaces afresh, and returns the devices that the program is to see.
func listDevices() ([]*ibvDevice, error) {
	devicesMu.Lock()
	defer devicesMu.Unlock()
	if err := startDevice(); err != nil {
		return nil, err
	}
	interfaces, err := netdev.Interfaces()
	if err != nil {
		return nil, err
	}
	var list []*ibvDevice
	for _, n := range choice.Among(netdevs.Update(interfaces)) {
		if devices[n] == nil {
			devices[n] = newDevice(n)
		}
		list = append(list, devices[n])
	}
	raisePortEvents()
	return list, nil
}

func newDevice(n *netdev.Device) *ibvDevice {
	d := &ibvDevice{Device: n}
	d.c = newHandle[C.struct_ibv_device](d)
	d.c.node_type, d.c.transport_type = C.IBV_NODE_CA, C.IBV_TRANSPORT_IB
	setText(d.c.name[:], n.Name)
	setText(d.c.dev_name[:], n.Name)
	setText(d.c.dev_path[:], netdev.VerbsClass+n.Name)
	setText(d.c.ibdev_path[:], netdev.DeviceClass+n.Name)
	return d
}

// deviceWith returns the device that has a local address, and the address's index in its GID table.
// If none has a loopback address the first carries it, as in Linux's cma_bind_loopback: programs
// look for a connection's device among those that they have listed.
func deviceWith(local netip.Addr) (*ibvDevice, int, error) {
	list, err := listDevices()
	if err != nil {
		return nil, 0, err
	}
	for _, d := range list {
		if index, ok := d.IndexOf(local); ok {
			return d, index, nil
		}
	}
	if local.IsLoopback() && len(list) > 0 {
		return list[0], list[0].CarryLoopback(local), nil
	}
	return nil, 0, fmt.Errorf("no device has the address %v: its interface is down, or verbena run -d left it out%.0w", local, syscall.ENODEV)
}

//export verbenaListDevices
func verbenaListDevices(count *C.int, out ***C.struct_ibv_device) C.int {
	list, err := listDevices()
	if err != nil {
		return fail("ibv_get_device_list", err)
	}
	*out = (**C.struct_ibv_device)(allocate(uintptr(len(list)+1) * unsafe.Sizeof(*out)))
	array := unsafe.Slice(*out, len(list))
	for i, d := range list {
		array[i] = d.c
	}
	*count = C.int(len(list))
	return 0
}

//export verbenaDeviceGUID
func verbenaDeviceGUID(c *C.struct_ibv_device, guid *C.__be64) C.int {
	*guid = deviceOf(c).guid()
	return 0
}

func (d *ibvDevice) guid() (guid C.__be64) {
	*(*[8]byte)(unsafe.Pointer(&guid)) = d.GUID
	return guid
}
