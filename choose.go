package verbena

import (
	"errors"
	"fmt"

	"github.com/verbena-rdma/verbena/internal/provider"
)

func (cfg Config) provider() (provider.Provider, error) {
	return nil, fmt.Errorf("%w: this build has no %s provider", errors.ErrUnsupported, cfg.Provider)
}
