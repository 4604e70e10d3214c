package cp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/firewall"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/tree"
)

var errNearEndGone = errors.New("the ssh session ended")

// ServeFarEnd serves one copy to the near end, which is at in and out. It returns
// an error only if it could not tell the near end.
func ServeFarEnd(ctx context.Context, in io.Reader, out io.Writer) error {
	fmt.Fprintf(out, "\n%s%d\n", banner, tree.Version) // after whatever a login script printed
	var req request
	if err := readJSON(scanLines(in, maxRequest), &req); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return fmt.Errorf("--%s is for verbena cp to start, and its request is unreadable: %w", FarEndFlag, err)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_, _ = io.Copy(io.Discard, in)
		cancel(errNearEndGone)
	}()

	var mu sync.Mutex
	tell := func(r report) error {
		mu.Lock()
		defer mu.Unlock()
		return json.NewEncoder(out).Encode(r)
	}
	if err := serve(ctx, req, tell); err != nil {
		return tell(report{Error: err.Error()})
	}
	// To leave first would look like dying. But the link that was cut may be ssh's.
	select {
	case <-ctx.Done():
	case <-time.After(req.Timeout + exitPatience):
	}
	return nil
}

func serve(ctx context.Context, req request, tell func(report) error) error {
	work, err := req.work()
	if err == nil {
		err = work.checkProbe(req.Probe)
	}
	if err != nil {
		return err
	}
	ln, err := req.listen(func(message string) { _ = tell(report{Warning: message}) })
	if err != nil {
		return err
	}
	defer ln.Close()
	probe, removeProbe := work.placeProbe()
	var ch *channel.Channel
	if err = tell(report{Port: ln.Addr().Port(), Addr: sshAddr(), Probe: probe, Revision: revision}); err == nil {
		ch, err = accept(ctx, ln, req.Timeout+time.Minute)
	}
	if removeProbe(); err != nil {
		return err
	}
	_ = ln.Close() // the port has done its job
	return suggestResuming(run(ctx, ch, work, new(tree.Tally)))
}

// accept gives up in time, since ssh may never say so if the link is cut now.
func accept(ctx context.Context, ln *channel.Listener, patience time.Duration) (*channel.Channel, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("no data connection came"))
	defer cancel()
	ch, err := ln.Accept(ctx)
	if err != nil {
		return nil, causeOr(ctx, err)
	}
	return ch, nil
}

func (r request) work() (work, error) {
	var paths []string
	for _, path := range r.Paths {
		paths = append(paths, string(path))
	}
	if r.Send {
		return sending(tree.Sources{Paths: tree.Expand(paths), Recursive: r.Recursive, Measure: r.Measure})
	} else if len(paths) != 1 {
		return nil, errors.New("the request must name one destination")
	}
	return receiving(tree.Destination{Path: paths[0], Recursive: r.Recursive})
}

func (r request) listen(warn func(string)) (ln *channel.Listener, err error) {
	cfg := verbena.Config{Provider: r.Provider, Wire: r.Wire, PeerTimeout: r.Timeout, Warn: warn}
	if r.OrIWARP {
		cfg.Provider, cfg.Wire, cfg.NoRoCE = verbena.ProviderSoft, verbena.WireAuto, true
	}
	listen := channel.Listen
	if r.Links {
		listen = channel.ListenLinks
	}
	if r.Port != 0 {
		return listen(cfg, fmt.Sprint(":", r.Port), r.channelOptions())
	}
	for port := firewall.FirstCopyPort; port <= firewall.LastCopyPort; port++ {
		if ln, err = listen(cfg, fmt.Sprint(":", port), r.channelOptions()); !errors.Is(err, verbena.ErrAddrInUse) {
			return ln, err
		}
	}
	return nil, fmt.Errorf("none of the data ports %d to %d is free; name another with --port (%w)", firewall.FirstCopyPort, firewall.LastCopyPort, err)
}

// sshAddr returns this machine's address in the ssh session. The user may know it
// only by an alias in ssh's configuration.
func sshAddr() (addr netip.Addr) {
	if fields := strings.Fields(os.Getenv("SSH_CONNECTION")); len(fields) == 4 {
		addr, _ = netip.ParseAddr(fields[2])
	}
	return addr
}
