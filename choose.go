package verbena

import (
	"errors"
	"fmt"

	"github.com/verbena-rdma/verbena/internal/provider"
	"github.com/verbena-rdma/verbena/internal/provider/soft"
)

func (cfg Config) provider() (provider.Provider, error) {
	if cfg.Provider == ProviderVerbs {
		return nil, fmt.Errorf("%w: this build has no verbs provider; use the soft one", errors.ErrUnsupported)
	}
	return soft.Default()
}
