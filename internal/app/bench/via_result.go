package bench

import (
	"net/netip"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
)

// A LinkShare is one link's part in a measurement. What a link that never came up lacks is nil.
type LinkShare struct {
	Local    *netip.Addr       `json:"local"`
	Remote   *netip.Addr       `json:"remote"`
	Provider *verbena.Provider `json:"provider"`
	Device   *string           `json:"device"`
	Wire     *verbena.Wire     `json:"wire"`

	Gbps  float64 `json:"gbps"`
	Share float64 `json:"share"` // from 0 to 1
	// Connections is how many worked at the end, and Drops how many failed meanwhile.
	Connections int `json:"connections"`
	Drops       int `json:"drops"`
	// Error says why the link is down, or has had drops.
	Error *string `json:"error"`
}

func nilIfZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

func newLinkShare(k bulk.Link) LinkShare {
	info := k.Info
	return LinkShare{
		Local: nilIfZero(info.LocalAddr.Addr().Unmap()), Remote: nilIfZero(info.RemoteAddr.Addr().Unmap()),
		Provider: nilIfZero(info.Provider), Device: nilIfZero(info.Device), Wire: nilIfZero(info.Wire), Connections: k.Conns,
	}
}

// Name gives the link's addresses, as far as they are known.
func (s LinkShare) Name() string {
	switch {
	case s.Remote == nil:
		return "a link"
	case s.Local == nil:
		return "the link to " + s.Remote.String()
	}
	return s.Local.String() + " to " + s.Remote.String()
}

// setShares divides the bandwidth by what each link has carried. A dialer's list of links only grows.
func (r *Result) setShares(before, after []bulk.Link) {
	before = append(before, make([]bulk.Link, len(after)-len(before))...)
	carried := func(i int) float64 {
		return float64(after[i].BytesWritten + after[i].BytesRead - before[i].BytesWritten - before[i].BytesRead)
	}
	total := 0.0
	for i := range after {
		total += carried(i)
	}
	for i, k := range after {
		s := newLinkShare(k)
		s.Share, s.Drops = carried(i)/total, k.Drops-before[i].Drops
		if s.Gbps = s.Share * *r.Gbps; k.Err != nil && (k.Conns == 0 || s.Drops > 0) {
			s.Error = new(k.Err.Error())
		}
		r.Links = append(r.Links, s)
	}
}
