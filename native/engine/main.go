//go:build native

// Engine is the Go library behind the stand-ins for libibverbs and librdmacm. It
// translates between their structures and the software device.
//
// Every exported function returns 0 or an errno, and runs on the program's own
// thread. None waits for long: see ENGINE_WAIT and ENGINE_SETTLE in front.h.
package main

import "C"

import (
	"sync"

	"github.com/verbena-rdma/verbena/internal/mono"
	"github.com/verbena-rdma/verbena/internal/progress"
	"github.com/verbena-rdma/verbena/internal/soft/connect"
	"github.com/verbena-rdma/verbena/internal/soft/device"
	"github.com/verbena-rdma/verbena/internal/udp"
)

func main() {}

// Every ibv_device leads to the one software device. startDevice sets these.
var (
	theDevice  *device.Device
	theManager *connect.Manager
)

// startDevice makes the software device and its connection manager, once.
var startDevice = sync.OnceValue(func() error {
	cfg, err := udp.ConfigFromEnv()
	if err == nil {
		d := device.New(udp.System(cfg), mono.System)
		theManager, theDevice = connect.NewManager(d), d
	}
	return err
})

func init() { progress.AddProcsForCThreads() }

// Like any call, it returns only once the runtime and every package have started.
//
//export verbenaStart
func verbenaStart() C.int { return 0 }

//export verbenaExit
func verbenaExit() C.int {
	if theDevice == nil {
		return 0
	}
	theDevice.Ports.FlushAcks()
	theManager.DisconnectAll()
	if debugging {
		s := theDevice.Ports.Totals()
		debugf("%d packets sent, %d received, %d retransmitted", s.PacketsSent, s.PacketsReceived, s.Retransmits)
		debugf("%d packets marked, %d CNPs sent, %d CNPs handled, %d rate cuts", s.Marked, s.CNPsSent, s.CNPsHandled, s.RateCuts)
	}
	return 0
}
