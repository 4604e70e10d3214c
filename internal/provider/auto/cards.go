package auto

import (
	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
)

// Cards opens the machine's RDMA ports that are up. It returns at least one, or why there is none.
func Cards() ([]provider.Device, error) { return ibv.Provider{}.ActiveDevices() }
