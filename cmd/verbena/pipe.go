package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/size"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/pipe"
	"github.com/verbena-rdma/verbena/internal/app/transfer/progress"
)

type pipeFlags struct {
	listen                    string
	reverse, noEncrypt, quiet bool
	key                       *keyFlag
}

func (f *pipeFlags) sends() bool { return (f.listen == "") != f.reverse }

func (f *pipeFlags) options(key channel.Key) channel.Options {
	return channel.Options{Key: key, Purpose: pipe.Purpose, NoEncrypt: f.noEncrypt}
}

func newPipeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pipe (--listen ADDR | HOST[:PORT])",
		Short: "Send standard input to standard output on another machine",
		Long: `Send standard input to the standard output of 'verbena pipe --listen' on another
machine, encrypted and authenticated.

The listener prints a one-time key. The other end takes it from ` + pipe.KeyVariable + `, or
else asks for it at the terminal. Whoever connects without it gets nothing.
For a script, give both ends a key made in advance, with --key-file.

Both ends exit 0 only once everything has been written. In a script, use
'set -o pipefail' to see that.`,
		Example: `  verbena pipe --listen :7174 | zfs receive tank/copy       # on pc2
  zfs send tank/data@now | verbena pipe pc2                 # asks for the key
  tar -c photos | VERBENA_KEY=... verbena pipe pc2
  verbena pipe --listen :9000 --reverse < /dev/sdb          # the listener sends
  verbena pipe pc2:9000 --reverse > sdb.img`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := new(pipeFlags)
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&f.listen, "listen", "l", "", "wait at `ADDR`, which is [HOST][:PORT]; port 0 picks a free one")
	flags.BoolVar(&f.reverse, "reverse", false, "the listener sends; give it at both ends")
	flags.BoolVar(&f.noEncrypt, "no-encrypt", false, "only authenticate the data, if both ends say so")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print only the key, warnings and errors")
	f.key = addKeyFlag(cmd, "use the key in `FILE` at both ends, in place of a one-time key")
	conn := addConnFlags(cmd).addPartitionFlags(cmd)

	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if f.listen == "" && oneHost(cmd, args) != nil || f.listen != "" && len(args) > 0 {
			return usageErrorf("name one host to dial, or give --listen ADDR")
		}
		return nil
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if f.sends() && term.IsTerminal(int(os.Stdin.Fd())) {
			return usageErrorf("this end would send, but its standard input is a terminal; pipe something into it, " +
				"or change the direction with --reverse at both ends")
		}
		signal.Ignore(syscall.SIGPIPE) // so that the sender is told, and the status is 1
		ctx, stop := pipe.NotifyContext(cmd.Context())
		defer stop()
		cmd.SetContext(ctx)
		return conn.withConfig(cmd, func(cfg verbena.Config) error {
			ch, err := connectPipe(cmd, cfg, f, args)
			if errors.Is(err, context.Canceled) {
				return errInterrupted
			} else if err != nil {
				return err
			}
			return runPipe(cmd, ch, f)
		})
	}
	return cmd
}

func (f *pipeFlags) findKey(cmd *cobra.Command) (channel.Key, error) {
	switch secret, err := f.key.read(); {
	case err != nil:
		return channel.Key{}, err
	case secret != nil:
		return channel.DeriveKey(secret), nil
	case f.listen != "":
		return channel.NewKey(), nil
	}
	key, err := pipe.FindKey(cmd.Context(), cmd.ErrOrStderr())
	if err != nil && !errors.Is(err, context.Canceled) {
		err = usageError{err}
	}
	return key, err
}

func connectPipe(cmd *cobra.Command, cfg verbena.Config, f *pipeFlags, args []string) (*channel.Channel, error) {
	key, err := f.findKey(cmd)
	if err != nil {
		return nil, err
	}
	if f.listen == "" {
		ch, err := channel.Dial(cmd.Context(), cfg, args[0], f.options(key))
		switch refused := errors.Is(err, verbena.ErrRefused); {
		case refused && cfg.Wire == verbena.WireIWARP:
			err = fmt.Errorf("nothing is listening for iWARP on TCP at %s; start 'verbena pipe --listen' there first, "+
				"check the port, or leave out --wire", args[0])
		case refused:
			err = fmt.Errorf("nothing is listening at %s; start 'verbena pipe --listen' there first, or check the port", args[0])
		}
		return ch, err
	}
	ln, err := channel.Listen(cfg, f.listen, f.options(key))
	if err != nil {
		return nil, err
	}
	defer ln.Close()
	if f.key.path == "" {
		cmd.PrintErrf("listening on %s with the one-time key %s\n", ln.Addr(), key)
	} else if !f.quiet {
		cmd.PrintErrf("listening on %s with the key in %s\n", ln.Addr(), termtext.Escape(f.key.path))
	}
	if !f.quiet {
		cmd.PrintErrf("at the other end, run: %s\n", dialingCommand(ln, key, f))
	}
	return ln.Accept(cmd.Context())
}

func dialingCommand(ln *channel.Listener, key channel.Key, f *pipeFlags) string {
	address := ln.Addr().String()
	if ln.Addr().Addr().IsUnspecified() {
		address = fmt.Sprint("HOST:", ln.Addr().Port())
	} else if strings.HasPrefix(address, "[") {
		address = "'" + address + "'" // or it is a pattern to the shell
	}
	line := fmt.Sprintf("%s=%s verbena pipe %s", pipe.KeyVariable, key, address)
	if f.key.path != "" {
		line = fmt.Sprintf("verbena pipe %s --key-file FILE", address)
	}
	if f.noEncrypt {
		line += " --no-encrypt"
	}
	if f.reverse {
		return line + " --reverse | COMMAND"
	}
	return "COMMAND | " + line
}

func runPipe(cmd *cobra.Command, ch *channel.Channel, f *pipeFlags) error {
	status := cmd.ErrOrStderr()
	if f.quiet {
		status = io.Discard
	}
	printConnection(status, ch.Info())
	var output io.WriteCloser = os.Stdout
	barOutput := status
	if !f.sends() && term.IsTerminal(int(os.Stdout.Fd())) {
		output, barOutput = pipe.Printable(os.Stdout), io.Discard
	}
	bar, start := progress.Start(barOutput), time.Now()
	var bytes atomic.Int64
	moved := func(n int64) { bytes.Add(n); bar.Add(n) }

	var err error
	verb := "received"
	if f.sends() {
		verb = "sent"
		bar.SetTotal(pipe.Remaining(os.Stdin))
		err = pipe.Send(cmd.Context(), ch, os.Stdin, moved)
	} else {
		err = pipe.Receive(cmd.Context(), ch, output, moved)
	}
	elapsed := time.Since(start)
	bar.Stop()
	if err != nil {
		return fmt.Errorf("the stream was cut short after %d bytes: %w", bytes.Load(), err)
	}
	protection := "encrypted"
	if !ch.Encrypted() {
		protection = "authenticated but not encrypted"
	}
	fmt.Fprintf(status, "%s %s in %v (%s), %s\n", verb, size.Bytes(bytes.Load()).Rounded(),
		elapsed.Round(time.Millisecond), progress.Rate(bytes.Load(), elapsed), protection)
	return nil
}
