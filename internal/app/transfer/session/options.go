package session

import (
	"cmp"
	"slices"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
)

// Options say how to reach the far end.
type Options struct {
	// Config needs PeerTimeout and Warn. The far end gets its provider, wire form and timeout.
	Config    verbena.Config
	NoEncrypt bool
	// Shell is the command that takes [USER@]HOST and a command line; the tool's ssh if empty.
	Shell []string
	// ShellFlags follow Shell's own.
	ShellFlags []string
	// RemoteVerbena is the program at the far end; "verbena" if empty.
	RemoteVerbena string
	// Via is the far end's names or addresses for the data, if not the one that ssh uses. Each is a link.
	Via []string
	// AllLinks adds a link on every network that the ends share. Via must be empty.
	AllLinks bool
	// Port is the data port, or zero for the first that is free.
	Port uint16
	// Limit is the most bytes a second in each direction, or zero.
	Limit int64
}

func (o Options) withDefaults() Options {
	o.RemoteVerbena = cmp.Or(o.RemoteVerbena, "verbena")
	// Only an RDMA device needs the far end on UDP 4791, which one process at a time can have.
	if cfg := &o.Config; cmp.Or(cfg.Wire, verbena.WireAuto) == verbena.WireAuto && !mayUseDevice(*cfg) {
		cfg.NoRoCE = true
	}
	return o
}

func mayUseDevice(cfg verbena.Config) bool {
	if cfg.Provider == verbena.ProviderSoft {
		return false
	}
	devices, _ := verbena.Devices()
	return cfg.Provider == verbena.ProviderVerbs || cfg.Device != "" ||
		slices.ContainsFunc(devices, func(d verbena.Device) bool { return d.Provider == verbena.ProviderVerbs })
}

// insistsOnRDMA reports whether the user has asked for a provider or a wire, as a device and a capture do too.
func (o Options) insistsOnRDMA() bool {
	cfg := o.Config
	return cmp.Or(cfg.Provider, verbena.ProviderAuto) != verbena.ProviderAuto || cmp.Or(cfg.Wire, verbena.WireAuto) != verbena.WireAuto ||
		cfg.Device != "" || cfg.Tap != nil
}

func (o Options) request() Request {
	req := Request{
		Key: channel.NewKey(), NoEncrypt: o.NoEncrypt, Port: o.Port,
		Provider: o.Config.Provider, Wire: o.Config.Wire, Timeout: o.Config.PeerTimeout,
		Revision: revision, Links: o.AllLinks || len(o.Via) > 1, Limit: o.Limit,
	}
	if o.Config.NoRoCE && cmp.Or(req.Wire, verbena.WireAuto) == verbena.WireAuto {
		req.Wire, req.OrIWARP = verbena.WireDirect, true
	}
	return req
}
