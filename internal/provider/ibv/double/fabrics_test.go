//go:build linux && (amd64 || arm64) && !noverbs

package double_test

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"
	"time"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/double"
)

// infiniBand returns a card with a port on each fabric, and no IP address.
func infiniBand(name string, fabrics ...string) double.Card {
	card := double.Card{Name: name, Profile: double.ConnectX3}
	for _, fabric := range fabrics {
		card.Ports = append(card.Ports, double.Port{Fabric: fabric, InfiniBand: true})
	}
	return card
}

func ethernet(name string, profile double.Profile, addr string) double.Card {
	return double.Card{Name: name, Profile: profile, Ports: []double.Port{{Fabric: "switch", Addr: addr}}}
}

// wantPath dials with cfg, and checks the ports that the two ends took.
func wantPath(t *testing.T, cfg verbena.Config, ln *verbena.Listener, from, to string) {
	t.Helper()
	a, b := connect(t, cfg, ln)
	expect.OK(t, a.Send(t.Context(), nil))
	expect.Value(b.Recv(t.Context(), nil))(t)
	if a.Info().Device != from || b.Info().Device != to {
		t.Errorf("connected %s to %s, want %s to %s", a.Info().Device, b.Info().Device, from, to)
	}
}

func TestTwoCablesBetweenDualPortCards(t *testing.T) {
	for name, c := range map[string]struct {
		cables   []string
		to1, to2 string
	}{
		"straight": {[]string{"one", "two"}, "server:1", "server:2"},
		"crossed":  {[]string{"two", "one"}, "server:2", "server:1"},
	} {
		t.Run(name, func(t *testing.T) {
			w := double.New(t, double.ConnectX3)
			w.Host(infiniBand("server", c.cables...))
			ln := listenAt(t, verbena.Config{}, "127.0.0.1:0")
			w.Host(infiniBand("client", "one", "two"))
			wantPath(t, verbena.Config{Device: "client:1"}, ln, "client:1", c.to1)
			wantPath(t, verbena.Config{Device: "client:2"}, ln, "client:2", c.to2)
		})
	}
}

// Only one of the dialer's ports leads to each of the others.
func TestThreeNodesInARing(t *testing.T) {
	w := double.New(t, double.ConnectX3)
	w.Host(infiniBand("b", "a-b", "b-c"))
	b := listenAt(t, verbena.Config{}, "127.0.0.1:0")
	w.Host(infiniBand("c", "b-c", "c-a"))
	c := listenAt(t, verbena.Config{}, "127.0.0.1:0")
	w.Host(infiniBand("a", "a-b", "c-a"))
	wantPath(t, verbena.Config{Device: "a"}, b, "a:1", "b:1")
	wantPath(t, verbena.Config{Device: "a"}, c, "a:2", "c:2")
}

func TestRailsOnOneFabricKeepApart(t *testing.T) {
	w := double.New(t, double.ConnectX3)
	w.Host(infiniBand("mlx5_0", "fabric"), infiniBand("mlx5_1", "fabric"), infiniBand("mlx5_2", "fabric"))
	ln := listenAt(t, verbena.Config{}, "127.0.0.1:0")
	for _, rail := range []string{"mlx5_2", "mlx5_1", "mlx5_0"} {
		wantPath(t, verbena.Config{Device: rail}, ln, rail, rail)
	}
}

func TestRememberedPathIsFoundAgain(t *testing.T) {
	w := double.New(t, double.ConnectX3)
	server := w.Host(infiniBand("server", "two", "one"))
	ln := listenAt(t, verbena.Config{Device: "server:2"}, "127.0.0.1:0")
	client := w.Host(infiniBand("client", "one"))
	wantPath(t, verbena.Config{Device: "client"}, ln, "client", "server:2")
	expect.OK(t, ln.Close())
	server.Enter()
	ln = listenAt(t, verbena.Config{}, ln.Addr().String())
	client.Enter()
	wantPath(t, verbena.Config{Device: "client"}, ln, "client", "server:2")
}

func TestNoCableLeadsToThePeer(t *testing.T) {
	w := double.New(t, double.ConnectX3)
	w.Host(infiniBand("server", "one", "two"))
	ln := listenAt(t, verbena.Config{}, "127.0.0.1:0")
	w.Host(infiniBand("client", "three"))
	_, err := verbena.Config{Device: "client", PeerTimeout: 2 * time.Second}.Dial(t.Context(), ln.Addr().String())
	expect.Err(t, err, verbena.ErrTimeout, "client to server:1", "client to server:2", "one fabric")
}

func TestInfiniBandBesideAnIWARPCard(t *testing.T) {
	w := double.New(t, double.X722)
	w.Host(ethernet("irdma0", double.X722, "127.0.0.2"), infiniBand("server", "cable"))
	ln := listenAt(t, verbena.Config{}, "127.0.0.2:0")
	w.Host(ethernet("irdma1", double.X722, "127.0.0.1"), infiniBand("client", "cable"))
	wantPath(t, verbena.Config{Device: "client"}, ln, "client", "server")
	wantPath(t, verbena.Config{}, ln, "irdma1", "irdma0")
}

func TestConnectX3FacesANewerCard(t *testing.T) {
	for name, cards := range map[string][2]double.Profile{
		"new to old": {double.ConnectX5, double.ConnectX3},
		"old to new": {double.ConnectX3, double.ConnectX5},
	} {
		t.Run(name, func(t *testing.T) {
			w := double.New(t, double.ConnectX5)
			w.Host(ethernet("server", cards[1], "127.0.0.2"))
			ln := listenAt(t, verbena.Config{}, "127.0.0.2:0")
			w.Host(ethernet("client", cards[0], "127.0.0.1"))
			wantPath(t, verbena.Config{}, ln, "client", "server")
			wantPath(t, verbena.Config{}, ln, "client", "server")
		})
	}
}

func TestPortWithOnlyRoCEv1SaysSo(t *testing.T) {
	double.Loopback(t, double.ConnectX3)
	_, err := verbena.Config{Provider: verbena.ProviderVerbs, PeerTimeout: 100 * time.Millisecond}.Dial(t.Context(), "127.0.0.9")
	expect.Err(t, err, verbena.ErrTimeout, "only RoCE v1")
}

// partitioned returns a listener, and enters a host on its fabric. Each has one port with those keys.
func partitioned(t *testing.T, cfg verbena.Config, dialer, listener []uint16) (*double.World, *verbena.Listener) {
	w := double.New(t, double.ConnectX3)
	server, client := infiniBand("server", "fabric"), infiniBand("client", "fabric")
	server.Ports[0].PKeys, client.Ports[0].PKeys = listener, dialer
	w.Host(server)
	ln := listenAt(t, cfg, "127.0.0.1:0")
	w.Host(client)
	return w, ln
}

// On a shared fabric a tenant is only a limited member of the default partition.
func TestLimitedMembersFindTheirPartition(t *testing.T) {
	_, ln := partitioned(t, verbena.Config{}, []uint16{0x7fff, 0, 0x8005, 0x0012}, []uint16{0x7fff, 0x8012, 0x8007})
	wantPath(t, verbena.Config{Device: "client"}, ln, "client", "server")
}

func TestPartitionAndServiceLevelAreTheProgramsChoice(t *testing.T) {
	keys := []uint16{0xffff, 0x8005, 0x8012}
	for name, cfgs := range map[string][2]verbena.Config{
		"dialer":   {{PartitionKey: 0x0012, ServiceLevel: 3}, {}},
		"listener": {{Device: "client"}, {PartitionKey: 0x8012, ServiceLevel: 3}},
	} {
		t.Run(name, func(t *testing.T) {
			w, ln := partitioned(t, cfgs[1], keys, keys)
			wantPath(t, cfgs[0], ln, "client", "server")
			for _, attr := range w.Connections() {
				if attr.PKeyIndex != 2 || attr.ServiceLevel != 3 {
					t.Errorf("an end has index %d and service level %d, want 2 and 3", attr.PKeyIndex, attr.ServiceLevel)
				}
			}
		})
	}
}

func TestNoPartitionInCommon(t *testing.T) {
	_, ln := partitioned(t, verbena.Config{}, []uint16{0x7fff, 0x8005}, []uint16{0x7fff, 0x8012})
	expect.Err(t, expect.ErrOf(verbena.Config{Device: "client"}.Dial(t.Context(), ln.Addr().String())), errors.ErrUnsupported, "shares no partition", "0x8005")
	expect.Err(t, expect.ErrOf(verbena.Config{PartitionKey: 0x8012}.Dial(t.Context(), ln.Addr().String())), errors.ErrUnsupported, "no member of partition 0x8012")
}

func TestLocalAddrChoosesTheCard(t *testing.T) {
	bothWaysToConnect(t, func(t *testing.T) {
		w := double.New(t, double.ConnectX5)
		w.Host(ethernet("server", double.ConnectX5, "127.0.0.9"))
		ln := listenAt(t, verbena.Config{}, "127.0.0.9:0")
		w.Host(ethernet("first", double.ConnectX5, "127.0.0.1"), ethernet("second", double.ConnectX5, "127.0.0.2"))
		for local, card := range map[string]string{"127.0.0.1": "first", "127.0.0.2": "second"} {
			from := netip.MustParseAddr(local)
			a, b := connect(t, verbena.Config{LocalAddr: from}, ln)
			if own, seen := a.Info(), b.Info(); own.Device != card || own.LocalAddr.Addr() != from || seen.RemoteAddr.Addr() != from {
				t.Errorf("from %v: the dialer has %v on %s, and the listener sees %v", from, own.LocalAddr, own.Device, seen.RemoteAddr)
			}
		}
	})
}

func TestLocalAddrOfNoCard(t *testing.T) {
	double.Loopback(t, double.ConnectX5)
	ln := listenAt(t, verbena.Config{}, "127.0.0.1:0")
	cfg := verbena.Config{Provider: verbena.ProviderVerbs, LocalAddr: netip.MustParseAddr("127.0.0.3")}
	expect.Err(t, expect.ErrOf(cfg.Dial(t.Context(), ln.Addr().String())), syscall.ENETUNREACH, "no RDMA device has the local address 127.0.0.3")

	cfg.Device = "card0" // which then connects by hand
	if a, b := connect(t, cfg, ln); a.Info().Device != "card0" || b.Info().RemoteAddr.Addr() != cfg.LocalAddr {
		t.Errorf("connected on %s from %v", a.Info().Device, b.Info().RemoteAddr)
	}
}
