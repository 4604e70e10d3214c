package cp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/tree"
)

var errLost = errors.New("the copy was cut short")

// Options say how to copy.
type Options struct {
	// Config needs PeerTimeout and Warn. The far end gets its provider, wire form and timeout.
	Config    verbena.Config
	Recursive bool
	NoEncrypt bool
	// Shell is the command that takes [USER@]HOST and a command line; ssh if empty.
	Shell []string
	// RemoteVerbena is the program at the far end; "verbena" if empty.
	RemoteVerbena string
	// Via is the far end's names or addresses for the data, if not the one that ssh uses. Each is a link.
	Via []string
	// AllLinks adds a link on every network that the ends share. Via must be empty.
	AllLinks bool
	// Port is the data port, or zero for the first that is free.
	Port uint16
	// Measure finds the total size, for a progress bar.
	Measure bool
	// Connected, if set, is called before the first file. It may return where to count progress.
	Connected func(*channel.Channel) tree.Progress
}

// A Result says what a copy did, also one that failed.
type Result struct {
	tree.Tally
	Info    verbena.Info
	Via     []channel.Link // nil unless there were several
	Elapsed time.Duration  // zero if there never was a connection
}

// Copy carries out a plan.
func Copy(ctx context.Context, plan Plan, opts Options) (Result, error) {
	opts = opts.withDefaults()
	w, req, err := divide(plan, opts)
	if err != nil {
		return Result{}, err
	}
	s, err := startSession(ctx, plan, opts)
	if err != nil {
		return Result{}, err
	}
	var watching sync.WaitGroup
	defer watching.Wait()
	defer s.end()
	listening, err := s.open(req, w)
	if err != nil {
		return Result{}, cmp.Or(ctx.Err(), err)
	}
	if req.Links && listening.Revision < 1 {
		return Result{}, fmt.Errorf("the Verbena on %s is too old to use several links; upgrade it, or give one --via", plan.Host)
	}
	// ssh knows that the far end has died long before a UDP wire does.
	alive, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watching.Go(func() { cancel(s.watch()) })

	ch, err := dial(alive, plan.Host, listening, opts, req.channelOptions())
	if err != nil {
		return Result{}, cmp.Or(ctx.Err(), explain(causeOr(alive, err), plan.Host))
	}
	result := Result{Tally: tree.Tally{Warn: opts.Config.Warn}, Info: ch.Info()}
	if opts.Connected != nil {
		result.Progress = opts.Connected(ch)
	}
	start := time.Now()
	err = run(alive, ch, w, &result.Tally)
	if result.Elapsed, result.Via = time.Since(start), ch.Links(); err != nil {
		if result.Info.Wire == verbena.WireIWARP && errors.Is(err, verbena.ErrTimeout) {
			err = awaitCause(alive, err)
		}
		return result, cmp.Or(ctx.Err(), explain(err, plan.Host))
	}
	opts.warnOfUnusedLinks(result.Via)
	return result, result.Err()
}

// awaitCause gives ssh a moment to say why the far end has gone. A TCP connection
// ends as soon as the process does, and cannot tell why.
func awaitCause(alive context.Context, err error) error {
	select {
	case <-alive.Done():
	case <-time.After(time.Second):
	}
	return causeOr(alive, err)
}

func (o Options) withDefaults() Options {
	if len(o.Shell) == 0 {
		o.Shell = defaultShell
	}
	o.RemoteVerbena = cmp.Or(o.RemoteVerbena, "verbena")
	// Only an RDMA device needs the far end on UDP 4791, which one process at a time can have.
	if cfg := &o.Config; cmp.Or(cfg.Wire, verbena.WireAuto) == verbena.WireAuto && !mayUseDevice(*cfg) {
		cfg.NoRoCE = true
	}
	return o
}

func (o Options) severalLinks() bool { return o.AllLinks || len(o.Via) > 1 }

// warnOfUnusedLinks is for those that the user listed. One that was only found may be no link.
func (o Options) warnOfUnusedLinks(links []channel.Link) {
	for i, link := range links {
		if i < len(o.Via) && !link.Worked() {
			o.Config.Warn(fmt.Sprintf("the link to %s never came up: %v", o.Via[i], cmp.Or(link.Err, errors.New("no answer yet"))))
		}
	}
}

func mayUseDevice(cfg verbena.Config) bool {
	if cfg.Provider == verbena.ProviderSoft {
		return false
	}
	devices, _ := verbena.Devices()
	return cfg.Provider == verbena.ProviderVerbs || cfg.Device != "" ||
		slices.ContainsFunc(devices, func(d verbena.Device) bool { return d.Provider == verbena.ProviderVerbs })
}

// divide returns this end's work, and the request for the other's.
func divide(plan Plan, opts Options) (w work, req request, err error) {
	req = request{
		Send: !plan.Upload, Recursive: opts.Recursive, Measure: opts.Measure,
		Key: channel.NewKey(), NoEncrypt: opts.NoEncrypt, Port: opts.Port, Links: opts.severalLinks(),
		Provider: opts.Config.Provider, Wire: opts.Config.Wire, Timeout: opts.Config.PeerTimeout,
	}
	if opts.Config.NoRoCE && cmp.Or(req.Wire, verbena.WireAuto) == verbena.WireAuto {
		req.Wire, req.OrIWARP = verbena.WireDirect, true
	}
	if plan.Upload {
		req.Paths = [][]byte{[]byte(plan.Destination)}
		// Windows leaves wildcards to the program.
		w, err = sending(tree.Sources{Paths: tree.Expand(plan.Sources), Recursive: opts.Recursive, Measure: opts.Measure})
		return w, req, err
	}
	for _, source := range plan.Sources {
		req.Paths = append(req.Paths, []byte(source))
	}
	w, err = receiving(tree.Destination{Path: plan.Destination, Recursive: opts.Recursive, Requested: plan.Sources})
	return w, req, err
}

func explain(err error, host string) error {
	if aborted, ok := errors.AsType[*channel.AbortError](err); ok {
		return &farError{host, aborted.Reason}
	}
	return suggestResuming(err)
}

func suggestResuming(err error) error {
	if errors.Is(err, channel.ErrCut) || errors.Is(err, verbena.ErrTimeout) {
		err = fmt.Errorf("%w: %w", errLost, err)
	}
	if errors.Is(err, errLost) {
		return fmt.Errorf("%w; run the command again to resume", err)
	}
	return err
}
