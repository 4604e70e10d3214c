//go:build linux

// Agent is process 1 of every lab machine, and runs commands there for the lab.
//
//	agent switch DIR   in new namespaces, on standard input and output; removes DIR at the end
//	agent host         the same, removing nothing
//	agent guest DIR    as a guest's init, on its virtio serial port; mounts DIR's shared folders
//
// It exits when the lab's end of the channel closes, however the lab ended, and the kernel then
// ends every other process of the machine.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil {
		log.Fatal("agent: ", err)
	}
}

func run(args []string) error {
	if os.Getpid() != 1 {
		return errors.New("only the lab may start this program: it mounts over /proc and /sys")
	}
	// Commands would inherit an ignored signal, as in a background job, but not a handled one.
	// Handling SIGPIPE also lets the agent clean up after a lab that was killed.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGHUP, syscall.SIGPIPE)
	if err := os.Setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"); err != nil {
		return err
	}

	switch {
	case len(args) == 1 && args[0] == "host":
		return runInNamespaces()
	case len(args) == 2 && args[0] == "switch":
		return errors.Join(runInNamespaces(), os.RemoveAll(args[1]))
	case len(args) == 2 && args[0] == "guest":
		return runInGuest(args[1])
	}
	return fmt.Errorf("unknown arguments %q", args)
}
