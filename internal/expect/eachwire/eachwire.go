// Package eachwire runs a package's tests on each wire of the soft provider, or on an RDMA device.
package eachwire

import (
	"flag"
	"fmt"
	"net"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/verbena-rdma/verbena"
)

// Main is a TestMain with the flags -wires and -verbs. Before each run it changes the
// configuration that the tests use, and the address at which they listen.
func Main(m *testing.M, cfg *verbena.Config, anyPort *string) {
	flag.Func("verbs", "test on the RDMA device that has this IP `address`", func(address string) error {
		cfg.Provider, *anyPort = verbena.ProviderVerbs, net.JoinHostPort(address, "0")
		return nil
	})
	wires := flag.String("wires", "iwarp,direct", "run the tests once on each of these wires of the soft provider")
	if flag.Parse(); cfg.Provider == verbena.ProviderVerbs {
		m.Run() // a device's goroutines last as long as the process
		return
	}
	goleak.VerifyTestMain(runner{m, cfg, strings.Split(*wires, ",")})
}

type runner struct {
	m     *testing.M
	cfg   *verbena.Config
	wires []string
}

func (r runner) Run() int {
	for _, wire := range r.wires {
		r.cfg.Wire = verbena.Wire(wire)
		if status := r.m.Run(); status != 0 {
			fmt.Println("on the wire", wire)
			return status
		}
	}
	return 0
}
