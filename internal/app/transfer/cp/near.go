package cp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
	"github.com/verbena-rdma/verbena/internal/app/transfer/tree"
)

// tool turns off, as scp does, what a user's configuration may ask for logins and that would break or burden a copy.
var tool = session.Tool{
	Name: "cp", Version: tree.Version,
	SSH: []string{"ssh", "-x", "-a", "-T", "-oClearAllForwardings=yes", "-oPermitLocalCommand=no", "-oRemoteCommand=none"},
}

// Options say how to copy.
type Options struct {
	session.Options
	Recursive bool
	// Measure finds the total size, for a progress bar.
	Measure bool
	// Connected, if set, is called before the first file. It may return where to count progress.
	Connected func(*channel.Channel) tree.Progress
}

// A Result says what a copy did, also one that failed.
type Result struct {
	tree.Tally
	Info       verbena.Info
	ThroughSSH bool           // so Info has only Encrypted
	Via        []channel.Link // nil unless there were several
	Elapsed    time.Duration  // zero if there never was a connection
}

// Copy carries out a plan.
func Copy(ctx context.Context, plan Plan, opts Options) (Result, error) {
	w, req, err := divide(plan, opts)
	if err != nil {
		return Result{}, err
	}
	s, err := session.Start(ctx, tool, plan.Login, opts.Options)
	if err != nil {
		return Result{}, cmp.Or(ctx.Err(), err)
	}
	defer s.End()
	ch, err := connect(s, req, w)
	if err != nil {
		return Result{}, cmp.Or(ctx.Err(), suggestResuming(err))
	}
	result := Result{Tally: tree.Tally{Warn: opts.Config.Warn}, Info: ch.Info(), ThroughSSH: ch.OnStream()}
	if opts.Connected != nil {
		result.Progress = opts.Connected(ch)
	}
	start := time.Now()
	err = s.Run(ch, func() error { return w.do(ch, !s.IsFirstRelease(), &result.Tally) })
	if result.Elapsed, result.Via = time.Since(start), ch.Links(); err != nil {
		return result, cmp.Or(ctx.Err(), suggestResuming(err))
	}
	return result, result.Err()
}

func connect(s *session.Session, req request, w work) (*channel.Channel, error) {
	var removeProbe func()
	var theirs answer
	req.Request = s.Request
	req.Probe, removeProbe = w.placeProbe()
	err := s.Ask(req, &theirs)
	if err == nil {
		err = w.checkProbe(theirs.Probe)
	}
	if removeProbe(); err != nil {
		return nil, err
	}
	if req.Send && req.Limit > 0 && s.IsFirstRelease() {
		return nil, errors.New("the Verbena at the far end is too old to limit what it sends; upgrade it, or leave out -l")
	}
	return s.Connect()
}

// divide returns this end's work, and the request for the other's.
func divide(plan Plan, opts Options) (w work, req request, err error) {
	req = request{Send: !plan.Upload, Recursive: opts.Recursive, Measure: opts.Measure}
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

func suggestResuming(err error) error {
	if session.IsCut(err) {
		return fmt.Errorf("the copy was cut short: %w; run the command again to resume", err)
	}
	return err
}
