//go:build interop && interop_full

package interop

import "testing"

func TestLossAgainstRxeFull(t *testing.T) { testUnderLoss(t, 5, 160, everyOperation) }
