// Package soft is the provider that needs no RDMA hardware. It adapts the software device
// and its connection manager, in internal/soft, to the provider contract.
package soft

import (
	"cmp"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/roce/rc"
	"github.com/verbena-rdma/verbena/internal/roce/work"
	"github.com/verbena-rdma/verbena/internal/soft/connect"
	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/internal/soft/iwarptcp"
	"github.com/verbena-rdma/verbena/internal/soft/roceudp"
	"github.com/verbena-rdma/verbena/internal/tcp"
	"github.com/verbena-rdma/verbena/internal/udp"
)

// A Provider is a [provider.Provider], and its one [provider.Device].
type Provider struct {
	device  *device.Device
	manager *connect.Manager
	tcp     *iwarptcp.Table
	offers  offers
	strayed sync.Map // the source addresses that have had that warning
}

// New returns a provider with a device of its own.
func New(network udp.Network, tcpConfig tcp.Config, clock mono.Clock) *Provider {
	d := device.New(network, clock)
	m := connect.NewManager(d)
	return &Provider{device: d, manager: m, tcp: iwarptcp.NewTable(tcpConfig, clock, m.GUID())}
}

// Default returns the process's provider, configured by the environment.
var Default = sync.OnceValues(func() (*Provider, error) {
	udpConfig, udpErr := udp.ConfigFromEnv()
	tcpConfig, tcpErr := tcp.ConfigFromEnv()
	if err := cmp.Or(udpErr, tcpErr); err != nil {
		return nil, err
	}
	return New(udp.System(udpConfig), tcpConfig, mono.System), nil
})

// Totals returns the counters of every socket and queue pair that the provider has had.
func (p *Provider) Totals() provider.Stats {
	sum := p.device.Ports.Totals()
	sum.Add(p.tcp.Totals())
	return sum
}

// Limits implements [provider.Device].
func (*Provider) Limits() provider.Limits {
	return provider.Limits{
		MaxDepth: device.MaxDepth, MaxSegments: device.MaxSegments, MaxTransfer: rc.MaxTransfer, Atomics: true, Immediates: true,
		MaxReadSegments: device.MaxSegments, SendInvalidate: true,
	}
}

// NewPD implements [provider.Device].
func (p *Provider) NewPD() (provider.PD, error) { return pd{p.device.NewPD(), p}, nil }

// NewCQ implements [provider.Device].
func (*Provider) NewCQ(_ int, wake chan<- struct{}) (provider.CQ, error) {
	return &cq{device.NewCQ(func() {
		select {
		case wake <- struct{}{}:
		default:
		}
	})}, nil
}

type cq struct{ *device.CQ }

func (q *cq) Arm()           { q.CQ.Arm(device.NotEmpty) }
func (*cq) Resize(int) error { return nil }
func (*cq) Close() error     { return nil }

type pd struct {
	*device.PD
	provider *Provider
}

func (pd) Close() error { return nil }

func (p pd) Register(buf []byte, access work.Access) (provider.MR, error) {
	// Peers see an invented address, which is aligned like the real one and says no more about it.
	const page, addressSpace = 1 << 12, 1 << 46
	addr := (page+roceudp.Random()%addressSpace)&^(page-1) | uint64(uintptr(unsafe.Pointer(unsafe.SliceData(buf)))%page)
	mr, err := p.PD.Register(buf, addr, access)
	if err != nil {
		return nil, err
	}
	return mr, nil
}

func (pd) RegisterDMABUF(int, uint64, uint64, work.Access) (provider.MR, error) {
	return nil, unreachable("a DMA-BUF")
}

func (pd) RegisterDeviceMemory(uint64, uint64, work.Access) (provider.MR, error) {
	return nil, unreachable("a device's memory")
}

func unreachable(memory string) error {
	return fmt.Errorf("%w: the soft provider cannot reach %s; use an RDMA card, or copy through ordinary memory",
		provider.ErrUnsupported, memory)
}

func (p pd) NewQP(cfg provider.QPConfig) (provider.QP, error) {
	sendCQ, sendOK := cfg.SendCQ.(*cq)
	recvCQ, recvOK := cfg.RecvCQ.(*cq)
	if !sendOK || !recvOK {
		return nil, errors.New("a soft queue pair needs soft completion queues")
	}
	own := device.QPConfig{
		Type: device.RC, SendCQ: sendCQ.CQ, RecvCQ: recvCQ.CQ, SendDepth: cfg.SendDepth, RecvDepth: cfg.RecvDepth,
		SendSegments: cfg.MaxSegments, RecvSegments: cfg.MaxSegments,
	}
	if onFailure := cfg.OnFailure; onFailure != nil {
		own.OnFailure = func() { go onFailure() }
	}
	made, err := p.PD.NewQP(own)
	if err != nil {
		return nil, err
	}
	q := &qp{QP: made, provider: p.provider}
	q.SetDCQCN(provider.DefaultDCQCN)
	return q, nil
}

// A qp posts straight to the device's queue pair.
type qp struct {
	*device.QP
	provider *Provider
	dcqcn    atomic.Pointer[provider.DCQCN]
	path     atomic.Pointer[roceudp.Path] // once connected by UDP
}

func (q *qp) SetDCQCN(params *provider.DCQCN) { q.dcqcn.Store(params) }

// Shutdown has nothing to do, as Close is quick.
func (*qp) Shutdown() {}

func (q *qp) NotReadyFor() (time.Duration, bool) {
	_, d := q.QP.Stats()
	return d, true
}

func (q *qp) Stats() provider.Stats {
	stats, _ := q.QP.Stats()
	if path := q.path.Load(); path != nil {
		stats.Add(path.Drops())
	}
	return stats
}

// own returns given, if it is one of p's.
func (p *Provider) own(given provider.QP) (*qp, error) {
	if q, ok := given.(*qp); ok && q.provider == p {
		return q, nil
	}
	return nil, errors.New("the queue pair belongs to another device")
}
