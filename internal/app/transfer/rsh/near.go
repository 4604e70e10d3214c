package rsh

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/pipe"
	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
)

// A Command is what to run, and where its streams lead at this end.
type Command struct {
	Login session.Login
	// Words are joined by spaces for the far shell, as by ssh.
	Words  []string
	Stdin  io.Reader
	Stdout io.WriteCloser // closed when the command closes its own
	Stderr io.Writer
	// Connected is called before the command's first output.
	Connected func(*channel.Channel)
}

// Run runs the command to its end. Its context should be from [pipe.NotifyContext]. A goroutine
// may be left in Stdin.Read, and after an error, another in a Write.
func (c Command) Run(ctx context.Context, opts session.Options) (Exit, error) {
	exit, err := c.run(ctx, opts)
	switch {
	case err == nil:
		return exit, nil
	case pipe.Signalled(ctx): // which may have ended ssh first
		return Exit{}, context.Canceled
	case session.IsCut(err):
		return Exit{}, fmt.Errorf("the stream was cut short, which ends the command on %s: %w", c.Login.Host, err)
	}
	return Exit{}, err
}

func (c Command) run(ctx context.Context, opts session.Options) (Exit, error) {
	s, err := session.Start(ctx, tool, c.Login, opts)
	if err != nil {
		return Exit{}, err
	}
	defer s.End()
	if err := s.Ask(request{[]byte(strings.Join(c.Words, " ")), s.Request}, new(session.Offer)); err != nil {
		return Exit{}, err
	}
	ch, err := s.Connect()
	if err != nil {
		return Exit{}, err
	}
	c.Connected(ch)
	r := receiver{ch: ch, stdout: c.Stdout, stderr: c.Stderr}
	err = s.Run(ch, func() error {
		go sendInput(ctx, ch, c.Stdin)
		if err := pipe.UnlessEnded(ch, r.receive); err != nil {
			return err
		}
		_ = ch.Confirm() // all is here, whatever becomes of the far end
		return nil
	})
	if err != nil {
		return Exit{}, err
	}
	return r.exit, nil
}

// sendInput ends the stream only at a true end of the input. Nobody confirms it, as a command need not read it all.
func sendInput(ctx context.Context, ch *channel.Channel, stdin io.Reader) {
	pipe.Widen(stdin)
	switch err := pipe.CopyIn(ch, stdin, func(int64) {}); {
	case ch.Err() != nil:
	case err != nil && !errors.Is(err, syscall.EBADF): // nohup gives an input that cannot be read
		ch.Abort(err)
	case pipe.Signalled(ctx):
		ch.Abort(context.Canceled)
	default:
		_ = ch.Finish()
	}
}

var errMalformed = errors.New("the far end broke the protocol")

// A stream is what a receiver needs of a [channel.Channel].
type stream interface {
	io.Reader
	Next(limit int) ([]byte, error)
	Decline()
}

// A receiver takes the far end's frames.
type receiver struct {
	ch       stream
	stdout   io.WriteCloser
	stderr   io.Writer
	declined bool
	exit     Exit
}

func (r *receiver) receive() error {
	pipe.Widen(r.stdout)
	for {
		var header [frameHeaderSize]byte
		_, err := io.ReadFull(r.ch, header[:])
		switch kind, size := frameKind(header[0]), int64(binary.BigEndian.Uint32(header[1:])); {
		case err != nil:
		case kind == frameStdout && size == 0:
			err = r.stdout.Close()
		case kind == frameStdout:
			err = r.pass(size, r.writeStdout)
		case kind == frameStderr:
			err = r.pass(size, r.writeStderr)
		case kind == frameExit && size > 0 && size <= maxExitFrame:
			return r.takeExit(int(size))
		default:
			err = errMalformed
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) && !session.IsCut(err) {
			return errMalformed
		} else if err != nil {
			return err
		}
	}
}

func (r *receiver) pass(size int64, write func([]byte) error) error {
	for size > 0 {
		data, err := r.ch.Next(int(min(size, channel.RecordSize)))
		if err == nil {
			err = write(data)
		}
		if err != nil {
			return err
		}
		size -= int64(len(data))
	}
	return nil
}

// writeStdout passes a broken pipe on to the command, as ssh does.
func (r *receiver) writeStdout(data []byte) error {
	if r.declined {
		return nil
	}
	_, err := r.stdout.Write(data)
	if r.declined = errors.Is(err, syscall.EPIPE); r.declined {
		r.ch.Decline()
		return nil
	}
	return err
}

func (r *receiver) writeStderr(data []byte) error {
	r.exit.Complained = true
	_, _ = r.stderr.Write(data) // there is nowhere to say so
	return nil
}

func (r *receiver) takeExit(size int) error {
	body, err := io.ReadAll(io.LimitReader(r.ch, maxExitFrame+1))
	if err != nil || len(body) != size {
		return cmp.Or(err, errMalformed)
	}
	r.exit.Status, r.exit.Signal, r.exit.OutputUnread = body[0], string(body[1:]), r.declined
	return nil
}

// DescribeLogin returns the command by which ssh prints its settings for a login, as with -G.
func DescribeLogin(ctx context.Context, login session.Login, opts session.Options) *exec.Cmd {
	words := slices.Concat(opts.ShellCommand(tool), []string{"-G", login.String()})
	return exec.CommandContext(ctx, words[0], words[1:]...)
}
