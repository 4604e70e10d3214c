//go:build linux && (amd64 || arm64) && !noverbs

package double

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/verbena-rdma/verbena/internal/provider/ibv/abi"
)

var (
	roceV1      = []uint32{abi.IBV_GID_TYPE_ROCE_V1}
	roceV2      = []uint32{abi.IBV_GID_TYPE_ROCE_V2}
	roceV1AndV2 = slices.Concat(roceV1, roceV2)
)

type card struct {
	Profile
	name    string
	device  abi.Device
	context abi.Context
	ports   []*port
	async   *queue[abi.AsyncEvent]
}

type port struct {
	Port
	card   *card
	number uint8
	addr   netip.Addr
	lid    uint16
	gids   []abi.GIDEntry
}

func (w *World) newCard(described Card) *card {
	c := &card{Profile: described.Profile, name: described.Name, async: newQueue[abi.AsyncEvent](w)}
	copy(c.device.Name[:], c.name)
	if c.iwarp {
		c.device.Transport = abi.IBV_TRANSPORT_IWARP
	}
	calls := callbacks()
	c.context = abi.Context{
		Device: &c.device, AsyncFD: c.async.fd, CompVectors: 2,
		PollCQ: calls.pollCQ, ReqNotifyCQ: calls.notifyCQ, PostSend: calls.postSend, PostRecv: calls.postRecv,
	}
	w.cards = append(w.cards, c)
	for i, p := range described.Ports {
		c.ports = append(c.ports, w.newPort(c, uint8(i+1), p))
	}
	w.objects[address(&c.context)] = c
	return c
}

func (w *World) newPort(c *card, number uint8, described Port) *port {
	p := &port{Port: described, card: c, number: number}
	p.addr, _ = netip.ParseAddr(p.Addr)
	if p.PKeys == nil {
		p.PKeys = []uint16{0xffff}
	}
	linkLocal := [16]byte{0xfe, 0x80}
	binary.BigEndian.PutUint32(linkLocal[12:], w.next())
	addrs, types := [][16]byte{linkLocal}, c.roce
	switch {
	case p.InfiniBand:
		p.lid, types = uint16(len(w.portsOn(p.Fabric))+1), []uint32{abi.IBV_GID_TYPE_IB}
	case p.addr.IsValid():
		addrs = append(addrs, p.addr.As16())
	}
	for _, addr := range addrs {
		for _, kind := range types {
			p.gids = append(p.gids, abi.GIDEntry{GID: addr, Index: uint32(len(p.gids)), Port: uint32(number), Type: kind})
		}
	}
	return p
}

func (w *World) portsOn(fabric string) (ports []*port) {
	for _, c := range w.cards {
		for _, p := range c.ports {
			if p.Fabric == fabric && fabric != "" {
				ports = append(ports, p)
			}
		}
	}
	return ports
}

func (p *port) gidIndex(gid [16]byte, kind uint32) int {
	return slices.IndexFunc(p.gids, func(g abi.GIDEntry) bool { return g.GID == gid && g.Type == kind })
}

func (p *port) mtu() uint32 {
	const mtu1024, mtu4096 = 3, 5
	if p.InfiniBand {
		return mtu4096
	}
	return mtu1024
}

func (w *World) listDevices(count *int32) **abi.Device {
	w.mu.Lock()
	defer w.mu.Unlock()
	var devices []*abi.Device
	for _, c := range w.cards {
		devices = append(devices, &c.device)
	}
	*count = int32(len(devices))
	return unsafe.SliceData(devices)
}

func (w *World) openDevice(device *abi.Device) *abi.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	return &w.cards[slices.IndexFunc(w.cards, func(c *card) bool { return &c.device == device })].context
}

func (w *World) cardOf(context *abi.Context) *card {
	w.mu.Lock()
	defer w.mu.Unlock()
	return find[card](w, address(context))
}

func (w *World) queryDevice(context *abi.Context, attr *abi.DeviceAttr) int32 {
	c := w.cardOf(context)
	*attr = abi.DeviceAttr{
		Vendor: c.vendor, MaxWR: c.maxWR, MaxSGE: c.maxSGE, MaxReadSGE: c.maxReadSGE, MaxCQE: c.maxCQE,
		MaxQPRdAtom: c.maxReads, MaxQPInitRdAtom: c.maxReads, Ports: uint8(len(c.ports)),
	}
	if c.atomics {
		attr.AtomicCap = abi.IBV_ATOMIC_HCA
	}
	if c.memoryExtensions {
		attr.CapFlags = abi.IBV_DEVICE_MEM_MGT_EXTENSIONS
	}
	return 0
}

func (w *World) queryPort(context *abi.Context, number uint8, attr *abi.PortAttr) int32 {
	p := w.cardOf(context).ports[number-1]
	*attr = abi.PortAttr{
		State: abi.IBV_PORT_ACTIVE, ActiveMTU: p.mtu(), MaxMessage: 1 << 30, LID: p.lid, PKeys: uint16(len(p.PKeys)),
		LinkLayer: abi.IBV_LINK_LAYER_ETHERNET,
	}
	if p.InfiniBand {
		attr.LinkLayer = abi.IBV_LINK_LAYER_INFINIBAND
	}
	if p.Fabric == "" {
		attr.State = abi.IBV_PORT_DOWN
	}
	return 0
}

func (w *World) queryPKey(context *abi.Context, number uint8, index int32, key *[2]byte) int32 {
	binary.BigEndian.PutUint16(key[:], w.cardOf(context).ports[number-1].PKeys[index])
	return 0
}

func (w *World) queryGIDTable(context *abi.Context, entries *abi.GIDEntry, count uintptr, _ uint32, _ uintptr) (n int) {
	for _, p := range w.cardOf(context).ports {
		n += copy(unsafe.Slice(entries, count)[n:], p.gids)
	}
	return n
}

func (w *World) getAsyncEvent(context *abi.Context, event *abi.AsyncEvent) int32 {
	w.mu.Lock()
	defer w.mu.Unlock()
	var ok bool
	if *event, ok = find[card](w, address(context)).async.pop(); !ok {
		return failed(unix.EAGAIN)
	}
	return 0
}
