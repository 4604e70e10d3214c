//go:build linux && (amd64 || arm64) && !noverbs

package ibv_test

import (
	"net/netip"
	"testing"

	"github.com/verbena-rdma/verbena/internal/provider/ibv"
	"github.com/verbena-rdma/verbena/internal/provider/providertest"
)

func TestContract(t *testing.T) {
	bothWaysToConnect(t, func(t *testing.T) {
		providertest.Run(t, ibv.Provider{}, netip.MustParseAddrPort(deviceAddress(t)))
	})
}
