//go:build linux && (amd64 || arm64) && !noverbs

package gpu

import (
	"bytes"
	"errors"
	"testing"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/double"
)

func inDomain(n network, domain *verbena.Domain) network {
	n.cfg.Domain = domain
	return n
}

func TestADomainWithoutCardsStages(t *testing.T) {
	double.New(t, double.ConnectX5).Host()
	driver, domain := newStandIn(), closing(t, new(verbena.Domain))
	d := driver.open(t)
	b := closing(t, expect.Value(d.AllocIn(domain, 100, verbena.RemoteWrite))(t))
	wantText(t, b.Route().String(), "staged (", "only an RDMA card", "this machine has none")

	for seed := range 2 {
		from, to := inDomain(loopback, domain).conns(t)
		sent, got := expect.Value(from.Register(randomBytes(seed, 100), verbena.LocalOnly))(t), make([]byte, 100)
		expect.OK(t, from.Write(t.Context(), sent.Slice(0, 100), expect.Value(to.Remote(b.Region()))(t)))
		expect.OK(t, errors.Join(b.Arrived(0, 100), d.Download(got, b.Pointer())))
		if !bytes.Equal(got, sent.Bytes()) {
			t.Errorf("connection %d: the GPU has other bytes", seed)
		}
	}
	direct := newStandIn().open(t, PathDMABUF, PathPeerMem)
	expect.Err(t, expect.ErrOf(direct.AllocIn(domain, 1, verbena.LocalOnly)), errors.ErrUnsupported, "may not stage")
}

func TestADomainGoesDirectBeforeItHasAConnection(t *testing.T) {
	double.Loopback(t, double.ConnectX5) // which has no DMA-BUF
	driver, domain := newStandIn(), closing(t, new(verbena.Domain))
	b := closing(t, expect.Value(driver.open(t).AdoptIn(domain, driver.malloc(100), 100, verbena.RemoteWrite))(t))
	wantText(t, b.Route().String(), "peermem (no dmabuf: ")

	onCard, _ := inDomain(network{verbena.Config{Provider: verbena.ProviderVerbs}, "127.0.0.1:0"}, domain).conns(t)
	if remote := expect.Value(onCard.Remote(b.Region()))(t); remote.Addr != b.Pointer() || remote.Len != 100 {
		t.Errorf("the card has %+v for a buffer at %#x", remote, b.Pointer())
	}
	onSoft, _ := inDomain(loopback, domain).conns(t)
	expect.Err(t, expect.ErrOf(onSoft.Remote(b.Region())), errors.ErrUnsupported, "soft provider")
	expect.OK(t, onSoft.Err())
}
