// Workload is one end of a soak test. It uses only the public API, checks every byte that it gets,
// and prints its status ten times a second. It exits with status 1 at a wrong byte, an operation
// done twice or a hang.
//
// The job "mixed" runs until SIGTERM, and SIGHUP makes its dialer add a connection.
// The other jobs end by themselves.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/soak/report"
)

var (
	job         = flag.String("job", "mixed", "mixed, idle, busy, large or sockets")
	peer        = flag.String("dial", "", "the listener's address; without it, listen")
	wireForm    = flag.String("wire", "auto", "the wire form")
	peerTimeout = flag.Duration("timeout", 10*time.Second, "Config.PeerTimeout")
	count       = flag.Int("count", 4, "how many connections, or for the job large, bytes")
)

var scaleJobs = map[string]func(*pair){"idle": idle, "busy": busy, "large": large, "sockets": sockets}

func main() {
	flag.Parse()
	debug.SetTraceback("all")
	log.SetPrefix(report.Fatal)
	ctx, more := watchSignals()
	go board.printForever()

	before := startingResources()
	switch {
	case *job != "mixed":
		runOnPair(scaleJobs[*job])
	case dialing():
		dialMixed(ctx, more)
	default:
		serveMixed(ctx)
	}
	board.printLast(before, settledResources(before))
}

// watchSignals differs from signal.NotifyContext in that its goroutine never ends, which would
// hide one that leaked.
func watchSignals() (untilTerm context.Context, hangUps <-chan os.Signal) {
	ctx, cancel := context.WithCancel(context.Background())
	term, hup := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(term, syscall.SIGTERM)
	signal.Notify(hup, syscall.SIGHUP)
	go func() {
		for range term {
			cancel()
		}
	}()
	return ctx, hup
}

func dialing() bool { return *peer != "" }

func config() verbena.Config {
	return verbena.Config{
		Provider: verbena.ProviderSoft, Wire: verbena.Wire(*wireForm), PeerTimeout: *peerTimeout, Warn: warn,
	}
}

func warn(message string) { fmt.Fprintln(os.Stderr, message) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
