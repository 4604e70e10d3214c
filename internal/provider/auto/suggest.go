package auto

import (
	"context"
	"errors"
	"fmt"
	"net/netip"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// Suggesting is the verbs provider, with failed dials that point to the soft one.
type Suggesting struct{ provider.Provider }

// Resolve implements [provider.Provider].
func (s Suggesting) Resolve(ctx context.Context, peer netip.AddrPort, opts provider.Options) (provider.Endpoint, error) {
	endpoint, err := s.Provider.Resolve(ctx, peer, opts)
	if err != nil {
		return nil, suggestUnlessCancelled(ctx, err)
	}
	return suggestingEndpoint{endpoint}, nil
}

type suggestingEndpoint struct{ provider.Endpoint }

func (e suggestingEndpoint) Establish(ctx context.Context, qp provider.QP, privateData []byte) error {
	err := e.Endpoint.Establish(ctx, qp, privateData)
	if _, rejected := errors.AsType[*provider.RejectedError](err); err == nil || rejected {
		return err
	}
	return suggestUnlessCancelled(ctx, err)
}

func suggestUnlessCancelled(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return err
	}
	return suggestSoft(err)
}

func suggestSoft(err error) error {
	return fmt.Errorf("%w; to do without the RDMA device, use --provider soft (Config.Provider)", err)
}
