//go:build !unix

package tcpshare

import "math"

func descriptorLimit() int { return math.MaxInt32 }
