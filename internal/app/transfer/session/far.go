package session

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/firewall"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
)

var errNearEndGone = errors.New("the ssh session ended")

// A FarEnd is the end that ssh has started.
type FarEnd struct {
	tool    Tool
	request Request
	ctx     context.Context // ends when the near end has gone
	in      *bufio.Reader
	choices chan choice
	ln      *channel.Listener // nil if no port is free

	mu         sync.Mutex
	out        io.Writer
	throughSSH bool // so out is the channel's
}

// Serve reads the tool's request from the near end, which is at in and out, and then calls serve.
// It returns an error only if it could not tell the near end.
func Serve(ctx context.Context, tool Tool, in io.Reader, out io.Writer, request any, serve func(*FarEnd) error) error {
	fmt.Fprintf(out, "\n%s%d\n", tool.banner(), tool.Version) // after whatever a login script printed
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	in = endingReader{in, func() { cancel(errNearEndGone) }}
	f := &FarEnd{tool: tool, ctx: ctx, in: bufio.NewReader(in), out: out, choices: make(chan choice, 1)}
	if err := readJSON(f.in, maxRequest, request, &f.request); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return fmt.Errorf("--%s is for verbena %s to start, and its request is unreadable: %w", FarEndFlag, tool.Name, err)
	}
	go f.readChoice()
	defer f.stopListening()
	if err := serve(f); err != nil {
		return f.tell(report{Error: err.Error()})
	}
	// To leave first would look like dying. But the link that was cut may be ssh's.
	select {
	case <-ctx.Done():
	case <-time.After(f.request.Timeout + exitPatience):
	}
	return nil
}

// An endingReader calls ended at its first failure, whoever reads it then.
type endingReader struct {
	io.Reader
	ended func()
}

func (r endingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		r.ended()
	}
	return n, err
}

func (f *FarEnd) readChoice() {
	var c choice
	if f.request.Revision == 0 || readJSON(f.in, maxReport, &c) == nil {
		f.choices <- c
	}
	if !c.ThroughSSH {
		_, _ = io.Copy(io.Discard, f.in)
	}
}

// tell drops what comes after the channel has taken over. That tells of a failure itself.
func (f *FarEnd) tell(line any) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.throughSSH {
		return nil
	}
	r, _ := line.(report)
	f.throughSSH = r.ThroughSSH
	return json.NewEncoder(f.out).Encode(line)
}

// Listen opens the data port.
func (f *FarEnd) Listen() (offer Offer, err error) {
	r := f.request
	cfg := verbena.Config{Provider: r.Provider, Wire: r.Wire, PeerTimeout: r.Timeout}
	if r.OrIWARP {
		cfg.Provider, cfg.Wire, cfg.NoRoCE = verbena.ProviderSoft, verbena.WireAuto, true
	}
	listen, first, last := channel.Listen, int(firewall.FirstCopyPort), int(firewall.LastCopyPort)
	if r.Links {
		listen = channel.ListenLinks
	}
	if r.Port != 0 {
		first, last = int(r.Port), int(r.Port)
	}
	for port := first; port <= last; port++ {
		// Another far end may have only the TCP port, or not yet have let go of it. The library then
		// warns and goes on, but the next port is better. TestRshSideBySide fails if that is reworded.
		var tcpTaken atomic.Bool
		cfg.Warn = func(message string) {
			if port < last && strings.HasPrefix(message, "iWARP devices cannot reach") {
				tcpTaken.Store(true)
			} else {
				_ = f.tell(report{Warning: message})
			}
		}
		switch f.ln, err = listen(cfg, fmt.Sprint(":", port), r.channelOptions(f.tool)); {
		case err == nil && tcpTaken.Load():
			f.stopListening()
		case err == nil:
			return Offer{Port: f.ln.Addr().Port(), Addr: sshAddr(), Revision: revision}, nil
		case r.Port != 0 || !errors.Is(err, verbena.ErrAddrInUse):
			return offer, err
		}
	}
	err = fmt.Errorf("none of the data ports %d to %d is free; name another with --port (%w)", first, last, err)
	if r.Revision == 0 {
		return offer, err
	}
	return Offer{NoPort: err.Error(), Revision: revision}, nil
}

func (f *FarEnd) stopListening() {
	if f.ln != nil {
		_ = f.ln.Close()
	}
}

// Accept sends the offer, or the tool's answer that embeds it, and waits for the channel.
// It gives up in time, since ssh may never say so if the link is cut now.
func (f *FarEnd) Accept(offer any) (*channel.Channel, error) {
	defer f.stopListening() // the port has done its job
	if err := f.tell(offer); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(f.ctx, f.request.Timeout+time.Minute, errors.New("no data connection came"))
	defer cancel()
	ch, err := f.acceptChosen(ctx)
	if err != nil {
		return nil, causeOr(ctx, err)
	}
	ch.Limit(f.request.Limit)
	return ch, nil
}

// acceptChosen waits for the near end's word, as that may have given up on a dial which succeeded here.
func (f *FarEnd) acceptChosen(ctx context.Context) (*channel.Channel, error) {
	listening, stop := context.WithCancel(ctx)
	defer stop()
	var ch *channel.Channel
	var err error
	var accepting sync.WaitGroup
	failed := make(chan struct{})
	accepting.Go(func() {
		if f.ln == nil {
			err = errors.New("there is no data port")
		} else if ch, err = f.ln.Accept(listening); err != nil {
			close(failed)
		}
	})
	var c choice
	select {
	case c = <-f.choices:
		if !c.ThroughSSH {
			accepting.Wait()
			return ch, err
		}
	case <-failed:
	case <-ctx.Done():
	}
	stop()
	if accepting.Wait(); ch != nil {
		ch.Abort(context.Canceled)
	}
	if !c.ThroughSSH {
		return nil, causeOr(ctx, err)
	}
	if err := f.tell(report{choice: c}); err != nil {
		return nil, err
	}
	return channel.AcceptStream(ctx, f.in, f.out, f.request.Timeout, f.request.channelOptions(f.tool))
}

// Run is [Session.Run] for the far end.
func (f *FarEnd) Run(ch *channel.Channel, work func() error) error { return run(f.ctx, ch, work) }

// sshAddr returns this machine's address in the ssh session. The user may know it
// only by an alias in ssh's configuration.
func sshAddr() (addr netip.Addr) {
	if fields := strings.Fields(os.Getenv("SSH_CONNECTION")); len(fields) == 4 {
		addr, _ = netip.ParseAddr(fields[2])
	}
	return addr
}
