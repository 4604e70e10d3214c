// Package nvmeof serves files and block devices as an NVMe over Fabrics target.
//
// Its parts are wire (structures), controller (what each command means), store
// (files and devices) and transport (RDMA). This package joins them.
package nvmeof

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/controller"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/store"
	"github.com/verbena-rdma/verbena/internal/app/nvmeof/transport"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/provider"
)

// DefaultPort is NVMe over Fabrics' own.
const DefaultPort = 4420

// Options describe a target.
type Options struct {
	Paths    []string
	Size     size.Bytes // see [store.Options]
	ReadOnly bool
	Raw      bool   // see [store.Options]
	Listen   string // [HOST][:PORT]
	NQN      NQN    // if empty, it follows from the disks
	Allow    Hosts
	AllowAny bool
	Version  string
	Log      func(line string)
}

func (o *Options) check() error {
	var problem string
	switch {
	case o.AllowAny == !o.Allow.isEmpty():
		problem = "say who may use the disk, with either --allow HOSTNQN|CIDR or --allow-any"
	case len(o.Paths) == 0 || len(o.Paths) > controller.MaxNamespaces:
		problem = fmt.Sprintf("give 1 to %d files or devices", controller.MaxNamespaces)
	case o.Size%store.ImageBlockSize != 0:
		problem = fmt.Sprintf("--size must be a multiple of %d bytes, such as 10G", store.ImageBlockSize)
	case o.Size != 0 && o.ReadOnly:
		problem = "--size creates an empty disk, which is of no use with --read-only"
	default:
		return nil
	}
	return fmt.Errorf("%w: %s", verbena.ErrInvalid, problem)
}

// A Target has its disks and its port.
type Target struct {
	opts     Options
	disks    store.Disks
	listener provider.Listener
	wire     verbena.Wire
	ioQueues int
}

// Listen opens the disks and listens. Of cfg it uses Provider, Device, Wire, PeerTimeout,
// Tap and Warn, and only Wire has a default. The caller must go on to Serve.
func Listen(ctx context.Context, cfg verbena.Config, opts Options) (*Target, error) {
	if err := opts.check(); err != nil {
		return nil, err
	}
	addr, err := resolve(ctx, opts.Listen)
	if err != nil {
		return nil, err
	}
	cfg.Wire = standardWire(cfg.Wire)
	t := &Target{opts: opts, wire: cfg.Wire, ioQueues: controller.MaxIOQueues}
	if t.disks, err = store.Open(opts.Paths, store.Options{Size: opts.Size, ReadOnly: opts.ReadOnly, Raw: opts.Raw, Warn: cfg.Warn}); err != nil {
		return nil, err
	}
	if t.listener, err = listen(cfg, addr); err != nil {
		return nil, errors.Join(err, t.disks.Abandon())
	}
	if slices.Contains(t.listener.Providers(), string(verbena.ProviderVerbs)) {
		t.ioQueues = queuesThatFit(lockedMemoryLimit(), cfg.Warn)
	}
	return t, nil
}

// Addr is where the target listens.
func (t *Target) Addr() netip.AddrPort { return t.listener.Addr() }

// Providers names those that it listens on.
func (t *Target) Providers() string { return strings.Join(t.listener.Providers(), " and ") }

// Wire is the soft provider's, or empty if the target listens on devices only.
func (t *Target) Wire() verbena.Wire {
	if !slices.Contains(t.listener.Providers(), string(verbena.ProviderSoft)) {
		return ""
	}
	return t.wire
}

// Disks are the namespaces, from 1.
func (t *Target) Disks() store.Disks { return t.disks }

// NQN is the name that hosts connect to. Linux resends its writes on reconnecting before
// it checks the namespaces, so by default another list of disks has another name.
func (t *Target) NQN() string {
	if t.opts.NQN != "" {
		return string(t.opts.NQN)
	}
	return "nqn.2014-08.org.nvmexpress:uuid:" + FormatUUID(t.disks.UUID())
}

// FormatUUID returns the usual text of a UUID.
func FormatUUID(u [16]byte) string {
	return fmt.Sprintf("%x-%x-%x-%x-%x", u[:4], u[4:6], u[6:8], u[8:10], u[10:])
}

// Serve answers hosts until ctx ends, and then syncs and closes the disks.
func (t *Target) Serve(ctx context.Context) error {
	// Apart, so that no flood of strangers hides a failing disk.
	hosts, disks := termtext.NewThrottle("lines about hosts", t.opts.Log), termtext.NewThrottle("failures of disks", t.opts.Log)
	defer hosts.Flush()
	defer disks.Flush()
	cfg := controller.Config{
		NQN: t.NQN(), Firmware: t.opts.Version, IOQueues: t.ioQueues, LogHost: hosts.Print, LogDisk: disks.Print,
		Allows: func(nqn string, from netip.Addr) bool { return t.opts.AllowAny || t.opts.Allow.has(nqn, from) },
	}
	for _, disk := range t.disks {
		cfg.Disks = append(cfg.Disks, disk)
	}
	err := transport.Serve(ctx, t.listener, controller.New(cfg), hosts.Print)
	return errors.Join(err, t.disks.Close())
}
