package verbena

import (
	"sync"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/auto"
	"github.com/verbena-rdma/verbena/internal/provider/ibv"
	"github.com/verbena-rdma/verbena/internal/provider/soft"
)

var autoProvider = sync.OnceValues(func() (provider.Provider, error) {
	engine, err := soft.Default()
	if err != nil {
		return nil, err
	}
	return &auto.Provider{Soft: engine, Verbs: ibv.Provider{}}, nil
})

func (cfg Config) provider() (provider.Provider, error) {
	switch cfg.Provider {
	case ProviderSoft:
		return soft.Default()
	case ProviderVerbs:
		return auto.Suggesting{Provider: ibv.Provider{}}, nil
	default:
		return autoProvider()
	}
}
