package explain

import (
	"fmt"
	"math"
	"time"
)

// An Explanation is about one result. What was not measured is nil.
type Explanation struct {
	Op   string `json:"op"`
	Mode string `json:"mode"`
	Size int    `json:"size"`

	Loopback  bool     `json:"loopback"`
	LinkGbps  *float64 `json:"link_gbps"`
	LimitGbps *float64 `json:"limit_gbps"`
	Share     *float64 `json:"share_of_limit"`
	RoundTrip *float64 `json:"round_trip_us"` // the kernel's, on iwarp

	Client Usage   `json:"client"`
	Server Usage   `json:"server"`
	Advice *Advice `json:"advice"`
}

// Usage is one end's part. CPU time and drops are its whole process's, so a
// server's include its other clients.
type Usage struct {
	CPUPercent  *float64 `json:"cpu_percent"` // of one core
	Retransmits *uint64  `json:"retransmits"`
	RateCuts    *uint64  `json:"rate_cuts"`
	SocketDrops *uint64  `json:"socket_drops"`
}

// Explain draws the conclusions.
func (e *Evidence) Explain() *Explanation {
	x := &Explanation{
		Op: e.Op, Mode: e.Mode, Size: e.Size, Loopback: e.Loopback,
		Client: e.usage(e.Client, e.Soft), Server: e.usage(e.Server, e.SoftServer), Advice: advise(e),
	}
	if e.TCPRoundTrip > 0 {
		x.RoundTrip = new(float64(e.TCPRoundTrip) / float64(time.Microsecond))
	}
	if link := e.linkGbps(); link > 0 {
		x.LinkGbps = &link
	}
	if limit := e.limitGbps(); limit > 0 && e.Gbps > 0 {
		x.LimitGbps, x.Share = &limit, new(e.Gbps/limit)
	}
	return x
}

// usage leaves out the counts of an end that is not soft, whose zeros mean nothing.
func (e *Evidence) usage(s Side, soft bool) (u Usage) {
	if !e.tooShort() {
		u.CPUPercent = new(math.Round(100 * e.cores(s)))
	}
	if soft {
		u.Retransmits, u.RateCuts = &s.Retransmits, &s.RateCuts
	}
	if soft && !e.IWARP && s.CountsDrops {
		u.SocketDrops = &s.SocketDrops
	}
	return u
}

// DescribeLimit says what the link allows, or why that is unknown. The framing is as "at MTU 1024".
func (x *Explanation) DescribeLimit(framing string) string {
	switch {
	case x.Loopback:
		return "unknown: both ends are on one machine, with no link between"
	case x.LinkGbps == nil:
		return "unknown: neither end knows its link's rate"
	case x.LimitGbps == nil || x.Share == nil:
		return fmt.Sprintf("unknown: the link claims %.4g Gb/s, and carried more than that allows", *x.LinkGbps)
	}
	return fmt.Sprintf("%.4g Gb/s of payload on a %.4g Gb/s link %s; reached %.0f%%", *x.LimitGbps, *x.LinkGbps, framing, 100**x.Share)
}

// DescribeCPU gives both ends' CPU use.
func (x *Explanation) DescribeCPU() string {
	if x.Client.CPUPercent == nil || x.Server.CPUPercent == nil {
		return "not measured: the run was too short"
	}
	return fmt.Sprintf("client %.0f%%, server %.0f%% of one core, polling included", *x.Client.CPUPercent, *x.Server.CPUPercent)
}

// DescribeLoss gives both ends' retransmissions and socket drops.
func (x *Explanation) DescribeLoss() string {
	if x.Client.Retransmits == nil {
		return "not measured: a device counts by port; see 'verbena devices'"
	}
	return fmt.Sprintf("retransmits: client %s, server %s; socket drops: client %s, server %s",
		count(x.Client.Retransmits), count(x.Server.Retransmits), count(x.Client.SocketDrops), count(x.Server.SocketDrops))
}

// DescribeTCPLoss is DescribeLoss for iwarp. It gives the kernels' retransmissions, and the round trip.
func (x *Explanation) DescribeTCPLoss() string {
	text := fmt.Sprintf("TCP retransmits: client %s, server %s", count(x.Client.Retransmits), count(x.Server.Retransmits))
	if x.RoundTrip != nil {
		text += fmt.Sprintf("; idle round trip %.0f µs", *x.RoundTrip)
	}
	return text
}

func count(n *uint64) string {
	if n == nil {
		return "unknown"
	}
	return fmt.Sprint(*n)
}

// DescribeAdvice gives the reason for the advice, or for there being none.
func (x *Explanation) DescribeAdvice() string {
	switch {
	case x.Advice != nil:
		return x.Advice.Evidence
	case x.Client.CPUPercent == nil:
		return "none: the run was too short to judge"
	case x.Share != nil && *x.Share >= healthyShare:
		return "none: this is the link's limit"
	}
	return "none: nothing that was measured points to a setting"
}
