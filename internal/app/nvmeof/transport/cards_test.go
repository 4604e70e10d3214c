//go:build linux && (amd64 || arm64) && !noverbs

package transport

import (
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/nvmeof/nvmetest"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
	"github.com/verbena-rdma/verbena/internal/provider/ibv/double"
)

func TestFullQueuesOnEveryCard(t *testing.T) {
	invalidates := map[string]bool{"mlx5": true, "irdma": true, "irdma-iwarp": true, "cxgb4": true}
	for name, profile := range double.Drivers {
		t.Run(name, func(t *testing.T) {
			double.Loopback(t, profile)
			fillQueues(t, func(disk *nvmetest.Disk) target {
				tg := startOn(t, ibv.Provider{}, "", disk)
				tg.Provider, tg.NoInvalidation = ibv.Provider{}, !invalidates[name]
				return tg
			})
		})
	}
}
