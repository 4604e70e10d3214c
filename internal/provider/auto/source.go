package auto

import (
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/udp"
)

// FindSource returns the Source option for a dial from local, which may be the zero value, to peer.
func FindSource(local, peer netip.Addr) (udp.Source, error) {
	if !local.IsValid() {
		return udp.Source{}, nil
	}
	return udp.FindSource(local, peer)
}
