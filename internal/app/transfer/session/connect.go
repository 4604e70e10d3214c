package session

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
)

// Connect opens the channel that was offered. If no data port can be reached it warns,
// and goes through ssh, unless the user has asked for a provider or a wire.
func (s *Session) Connect() (*channel.Channel, error) {
	if s.Request.Links && s.IsFirstRelease() {
		return nil, fmt.Errorf("the Verbena on %s is too old to use several links; upgrade it, or give one --via", s.host)
	}
	agreed := make(chan struct{})
	// ssh knows that the far end has died long before a UDP wire does.
	s.watching.Go(func() {
		if err := s.watch(); err != nil {
			s.lose(err)
		} else {
			close(agreed)
		}
	})
	protection := s.Request.channelOptions(s.tool)
	ch, err := dial(s.alive, s.host, s.offer, s.opts, protection)
	if err == nil {
		s.choose(choice{})
	} else if s.mayFallBack(err) {
		s.opts.Config.Warn(fmt.Sprintf("going through ssh, without RDMA: %v", err))
		s.choose(choice{ThroughSSH: true})
		select {
		case <-agreed:
			ch, err = channel.DialStream(s.alive, s.lines, s.stdin, s.Request.Timeout, protection)
		case <-s.alive.Done():
		case <-time.After(s.Request.Timeout):
			err = fmt.Errorf("%w: %s has stopped answering through ssh", verbena.ErrTimeout, s.host)
		}
	}
	if err != nil {
		return nil, s.explain(causeOr(s.alive, err))
	}
	ch.Limit(s.Request.Limit)
	return ch, nil
}

// choose ignores a failure, which watch will explain.
func (s *Session) choose(c choice) { _ = json.NewEncoder(s.stdin).Encode(c) }

func (s *Session) mayFallBack(err error) bool {
	_, unreachable := errors.AsType[unreachableError](err)
	return unreachable && s.alive.Err() == nil && !s.IsFirstRelease() && !s.opts.insistsOnRDMA()
}

// Run does this end's work, and ends the channel. The work must return once the channel has ended.
func (s *Session) Run(ch *channel.Channel, work func() error) error {
	err := run(s.alive, ch, work)
	if err == nil {
		s.warnOfUnusedLinks(ch.Links())
		return nil
	}
	if ch.Info().Wire == verbena.WireIWARP && errors.Is(err, verbena.ErrTimeout) {
		err = s.awaitCause(err)
	}
	return s.explain(err)
}

func run(ctx context.Context, ch *channel.Channel, work func() error) error {
	defer ch.Close()
	defer context.AfterFunc(ctx, func() { ch.Abort(context.Cause(ctx)) })()
	err := work()
	if err != nil {
		ch.Abort(err)
	}
	return err
}

// awaitCause gives ssh a moment to say why the far end has gone. A TCP connection
// ends as soon as the process does, and cannot tell why.
func (s *Session) awaitCause(err error) error {
	select {
	case <-s.alive.Done():
	case <-time.After(time.Second):
	}
	return causeOr(s.alive, err)
}

func (s *Session) explain(err error) error {
	if aborted, ok := errors.AsType[*channel.AbortError](err); ok {
		return &farError{s.host, aborted.Reason}
	}
	return err
}

// warnOfUnusedLinks is for those that the user listed. One that was only found may be no link.
func (s *Session) warnOfUnusedLinks(links []channel.Link) {
	for i, link := range links {
		if via := s.opts.Via; i < len(via) && !link.Worked() {
			s.opts.Config.Warn(fmt.Sprintf("the link to %s never came up: %v", via[i], cmp.Or(link.Err, errors.New("no answer yet"))))
		}
	}
}

// causeOr returns why ctx ended, if it has, and otherwise err.
func causeOr(ctx context.Context, err error) error { return cmp.Or(context.Cause(ctx), err) }
