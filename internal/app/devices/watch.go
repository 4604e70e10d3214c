package devices

import (
	"context"
	"time"

	"github.com/verbena-rdma/verbena/internal/host"
)

// Watch calls show with every port's activity: at once, when no rate is known
// yet, and then after each interval. It returns nil when ctx ends.
func Watch(ctx context.Context, machine host.Machine, interval time.Duration, show func(time.Time, []Activity) error) error {
	var m meter
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		now := time.Now()
		reading, err := machine.Counters()
		if err != nil {
			return err
		}
		if err := show(now, m.update(now, reading)); err != nil {
			return err
		}
		// After a stall, a tick that is already due would measure a sliver of time.
		if time.Since(now) > interval/2 {
			ticker.Reset(interval)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
	}
}
