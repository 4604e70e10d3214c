package verbena

import (
	"fmt"

	"github.com/verbena-rdma/verbena/internal/provider"
)

// DCQCN is the soft provider's congestion control on UDP: its packets invite ECN marks,
// it answers marks with CNPs, and it slows down for the peer's CNPs. The zero value is
// on, with the default parameters. A card does this itself, as its administrator
// has set it up, and ignores these settings.
//
// The iwarp wire has TCP's congestion control instead, so Off or Params in a [Config]
// keeps [WireAuto] on UDP.
type DCQCN struct {
	Off bool
	// Params change parameters, by the names and in the units of a ConnectX, such
	// as "rp_ai_rate" in Mb/s. docs/congestion.md lists them.
	Params map[string]int
}

// Check says why the settings are impossible, as Dial and Listen would.
func (d DCQCN) Check() error {
	_, err := d.resolve()
	return err
}

func (d DCQCN) resolve() (*provider.DCQCN, error) {
	params, err := provider.NewDCQCN(d.Params)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	case !d.Off:
		return params, nil
	case len(d.Params) > 0:
		return nil, fmt.Errorf("%w: DCQCN is off, so its parameters would do nothing", ErrInvalid)
	}
	return nil, nil
}

// SetDCQCN replaces [Config.DCQCN] for this connection. Only the Setup hook may call it.
//
// It does nothing on the iwarp wire. At a dialer, Off or Params keeps [WireAuto] on UDP.
// At a listener, the wire is chosen before the hook runs.
func (c *Conn) SetDCQCN(d DCQCN) error {
	params, err := d.resolve()
	if err != nil {
		return err
	}
	c.queue.mu.Lock()
	defer c.queue.mu.Unlock()
	if c.phase != inSetup {
		return fmt.Errorf("%w: DCQCN can be set only in the Config.Setup hook", ErrInvalid)
	}
	c.qp.SetDCQCN(params)
	return nil
}
