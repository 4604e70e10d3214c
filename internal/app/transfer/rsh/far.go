package rsh

import (
	"context"
	"encoding/binary"
	"io"
	"os"
	"sync"

	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/pipe"
	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
)

// ServeFarEnd runs one command for the near end, which is at in and out. It returns an error
// only if it could not tell the near end. The process must exit then.
func ServeFarEnd(ctx context.Context, in io.Reader, out io.Writer) error {
	var req request
	return session.Serve(ctx, tool, in, out, &req, func(far *session.FarEnd) error {
		offer, err := far.Listen()
		if err != nil {
			return err
		}
		ch, err := far.Accept(offer)
		if err != nil {
			return err
		}
		return far.Run(ch, func() error { return serve(ch, string(req.Command)) })
	})
}

func serve(ch *channel.Channel, line string) error {
	p, err := startProcess(line)
	if err != nil {
		return err
	}
	go feed(p, ch)
	go func() {
		select {
		case <-ch.Declined():
			p.stdout.Close()
		case <-ch.Done():
		}
	}()
	s := &sender{ch: ch}
	var outputs sync.WaitGroup
	outputs.Go(func() { s.relay(frameStdout, p.stdout) })
	outputs.Go(func() { s.relay(frameStderr, p.stderr) })
	// As under sshd, it has ended once it has exited and nothing holds its output open.
	err = pipe.UnlessEnded(ch, func() error {
		<-p.exited
		outputs.Wait()
		return ch.Err()
	})
	if err != nil {
		p.terminate()
		return err
	}
	p.release()
	s.send(frameExit, append([]byte{p.exit.Status}, p.exit.Signal[:min(len(p.exit.Signal), maxExitFrame-1)]...))
	return ch.Finish()
}

// feed leaves the command's input open if the stream is cut.
func feed(p *process, ch *channel.Channel) {
	pipe.Widen(p.stdin)
	for {
		data, err := ch.Next(channel.RecordSize)
		if err == io.EOF { //nolint:errorlint // a wrapped one is not a clean end
			p.endInput()
		}
		if err != nil {
			return
		}
		if _, err := p.stdin.Write(data); err != nil {
			return // the command has closed it
		}
	}
}

// A sender writes frames for several goroutines.
type sender struct {
	mu sync.Mutex
	ch *channel.Channel
}

// send ignores a failure, which has ended the channel.
func (s *sender) send(kind frameKind, body []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _ = s.ch.Write(binary.BigEndian.AppendUint32([]byte{byte(kind)}, uint32(len(body))))
	_, _ = s.ch.Write(body)
	_ = s.ch.Flush()
}

// relay goes on reading after the channel has ended, so that a command which is told to end can still print.
func (s *sender) relay(kind frameKind, from *os.File) {
	if kind == frameStdout {
		pipe.Widen(from)
	}
	for buf := make([]byte, channel.RecordSize-frameHeaderSize); ; {
		n, _ := pipe.Gather(from, buf)
		if s.send(kind, buf[:n]); n == 0 {
			return
		}
	}
}
