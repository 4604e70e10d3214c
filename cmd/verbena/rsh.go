package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/transfer/channel"
	"github.com/verbena-rdma/verbena/internal/app/transfer/pipe"
	"github.com/verbena-rdma/verbena/internal/app/transfer/rsh"
	"github.com/verbena-rdma/verbena/internal/app/transfer/session"
)

type rshFlags struct {
	user                              string
	noInput, quiet, verbose, describe bool
}

func newRshCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rsh [-l USER] [USER@]HOST COMMAND...",
		Short: "Run a command on another machine as ssh does, with its streams on RDMA",
		Long: `Run a command on another machine as ssh does. Your ssh starts Verbena there, and
the command's input and output then go by RDMA, encrypted. Use it in place of ssh
with rsync, zfs send, tar and git. All that follows HOST is the command.

The exit status is the command's, or 255 if that was killed or could not be run.
If the stream is cut, the command is ended before it sees an end of its input.`,
		Example: `  rsync -aHAX -e 'verbena rsh' photos pc2:/srv
  zfs send tank/data@now | verbena rsh pc2 zfs receive tank/copy
  verbena rsh --via all ann@pc2 tar -c photos | tar -x
  GIT_SSH_COMMAND='verbena rsh' git clone pc2:project`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var opts session.Options
	var f rshFlags
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&f.user, "login", "l", "", "log in as `USER`")
	checkFarEndFlags := addFarEndFlags(cmd, &opts)
	flags.BoolVarP(&f.noInput, "no-input", "n", false, "give the command no input, and leave ours unread")
	flags.BoolVarP(&f.quiet, "quiet", "q", false, "print nothing about a command that fails without a word")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "name the provider and the wire, on stderr")
	sshFlags := addSSHFlags(cmd)
	flags.BoolVarP(&f.describe, "ssh-config", "G", false, "only print ssh's settings for HOST; git asks this first")
	farEnd := addFarEndFlag(cmd)
	holdInput := flags.Bool(rsh.HoldInputFlag, false, "")
	_ = flags.MarkHidden(rsh.HoldInputFlag)
	conn := addConnFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // and not Ignore, which the command would inherit
		// The program that feeds or reads the stream needs a core. On two, Go's idle threads would spin on it.
		runtime.GOMAXPROCS(max(1, runtime.GOMAXPROCS(0)-1))
		if *farEnd {
			return rsh.ServeFarEnd(cmd.Context(), cmd.InOrStdin(), cmd.OutOrStdout())
		} else if *holdInput {
			return rsh.HoldInput()
		}
		command, err := f.command(args)
		if err != nil {
			return err
		} else if err := checkFarEndFlags(); err != nil {
			return err
		}
		if opts.ShellFlags = sshFlags(); f.describe {
			describe := rsh.DescribeLogin(cmd.Context(), command.Login, opts)
			describe.Stdout, describe.Stderr = cmd.OutOrStdout(), cmd.ErrOrStderr()
			return describe.Run()
		}
		return conn.withConfig(cmd, func(cfg verbena.Config) error {
			opts.Config = cfg
			return f.run(cmd, command, opts)
		})
	}
	return cmd
}

// addSSHFlags adds the flags of ssh that git passes, and those that choose a login. The function
// returned gives them as ssh takes them.
func addSSHFlags(cmd *cobra.Command) func() []string {
	flags := cmd.Flags()
	port := flags.Uint16P("ssh-port", "p", 0, "ssh's `PORT`")
	options := flags.StringArrayP("ssh-option", "o", nil, "pass `OPTION` to ssh; may be repeated")
	identities := flags.StringArrayP("identity", "i", nil, "ssh's private key, in `FILE`; may be repeated")
	ipv4, ipv6 := flags.BoolP("ipv4", "4", false, "make ssh use IPv4"), flags.BoolP("ipv6", "6", false, "make ssh use IPv6")
	return func() (words []string) {
		if *port != 0 {
			words = append(words, "-p", strconv.Itoa(int(*port)))
		}
		for _, option := range *options {
			words = append(words, "-o", option)
		}
		for _, identity := range *identities {
			words = append(words, "-i", identity)
		}
		if *ipv4 {
			words = append(words, "-4")
		}
		if *ipv6 {
			words = append(words, "-6")
		}
		return words
	}
}

func (f *rshFlags) command(args []string) (c rsh.Command, err error) {
	if len(args) > 1 && args[1] == "--" { // as ssh drops it
		args = append(args[:1:1], args[2:]...)
	}
	if len(args) == 0 || !f.describe && strings.Join(args[1:], "") == "" {
		return c, usageErrorf("name a host and a command; for a login shell, use ssh")
	}
	if len(args) > 1 && strings.HasPrefix(args[1], "-") { // ssh takes flags there too, and a shell would take it for its own
		return c, usageErrorf("%q would be the command; put flags before the host", args[1])
	}
	at := strings.LastIndexByte(args[0], '@')
	c.Login = session.Login{User: args[0][:max(at, 0)], Host: strings.Trim(args[0][at+1:], "[]")}
	if f.user != "" { // it wins in ssh too
		c.Login.User = f.user
	}
	if !c.Login.IsPlain() {
		return c, usageErrorf("%q is no [USER@]HOST", c.Login)
	}
	c.Words, c.Stdin, c.Stdout, c.Stderr = args[1:], os.Stdin, os.Stdout, os.Stderr
	if f.noInput {
		c.Stdin = strings.NewReader("")
	}
	return c, nil
}

func (f *rshFlags) run(cmd *cobra.Command, command rsh.Command, opts session.Options) error {
	ctx, stop := pipe.NotifyContext(cmd.Context())
	defer stop()
	host := command.Login.Host
	command.Connected = func(ch *channel.Channel) {
		if f.verbose {
			printChannel(cmd.ErrOrStderr(), host, ch)
		}
	}
	exit, err := command.Run(ctx, opts)
	switch {
	case errors.Is(err, context.Canceled):
		return statusError{rsh.StatusFailed, errInterrupted}
	case err != nil:
		return statusError{rsh.StatusFailed, err}
	case exit.Status == 0:
		return nil
	case f.quiet, exit.OutputUnread:
	case exit.Signal != "":
		err = fmt.Errorf("the command on %s was killed by signal %s", host, exit.Signal)
	case !exit.Complained:
		err = fmt.Errorf("the command on %s exited with status %d", host, exit.Status)
	}
	return statusError{int(exit.Status), err}
}
