package muster

import (
	"io/fs"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/mesh"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
	"github.com/verbena-rdma/verbena/internal/host"
	"github.com/verbena-rdma/verbena/internal/tcpshare"
)

var patient = Options{Options: mesh.Options{Progress: func(string) {}}, Token: "right", Timeout: time.Minute, Wait: time.Millisecond}

func TestTwoNamesOfOneServerAreRefused(t *testing.T) {
	ln, err := tcpshare.Listen(netip.MustParseAddrPort("127.0.0.1:0"), agent.LeaderMagic)
	if err != nil {
		t.Fatal(err)
	}
	var server sync.WaitGroup
	defer server.Wait()
	defer ln.Close()
	for range 2 {
		server.Go(func() {
			if socket, err := ln.Accept(); err == nil {
				defer socket.Close()
				run, _ := new(agent.Agent).AcceptTCP(t.Context(), socket, patient.Token)
				_ = run()
			}
		})
	}
	port := ln.Addr().(*net.TCPAddr).AddrPort().Port()
	_, err = Servers(t.Context(), []Address{{"127.0.0.1", port}, {"::ffff:127.0.0.1", port}}, patient)
	if err == nil || !strings.Contains(err.Error(), "name each server once") {
		t.Errorf("got %v", err)
	}
}

// A stuckDriver is a sysfs that does not answer until it is closed.
type stuckDriver chan struct{}

func (d stuckDriver) Open(string) (fs.File, error) {
	<-d
	return nil, fs.ErrNotExist
}

func TestALeaderNamesItsOwnStuckNode(t *testing.T) {
	driver := make(stuckDriver)
	defer close(driver)
	self := &agent.Agent{
		Config: verbena.Config{Provider: verbena.ProviderVerbs}, Machine: host.Machine{Files: driver},
		Addr: netip.MustParseAddrPort("127.0.0.1:0"),
	}
	opts := patient
	opts.Timeout = agent.MinTimeout
	result, err := (&rank{Place{Size: 2}, opts, self}).lead(t.Context(), 0, nil)
	if err != nil || result.Findings[0].Code != "node-hung" || result.Findings[0].Subject != "rank 0" {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestAMissingRankMayBeTheOneTurnedAway(t *testing.T) {
	self := &agent.Agent{Addr: netip.MustParseAddrPort("127.0.0.1:0")}
	roll := newRoll(2)
	roll.nodes[1].Absent = net.ErrClosed
	door, err := (&rank{Place{Size: 2}, patient, self}).openDoor(roll, 0)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := agent.Dial(t.Context(), door.ln.Addr().String(), agent.RankMagic, "wrong", nil, agent.Hello{Timeout: time.Minute, Rank: 1}); err == nil {
		t.Fatal("a wrong token was let in")
	}
	door.close()
	if door.await(t.Context()); !strings.Contains(roll.nodes[1].Absent.Error(), "turned away: the tokens differ") {
		t.Errorf("got %v", roll.nodes[1].Absent)
	}
}
