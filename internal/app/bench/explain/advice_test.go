package explain

import (
	"math"
	"strings"
	"testing"
	"time"
)

// unremarkable is 4 Gb/s on a clean 10 Gb/s link, with idle cores.
func unremarkable(changes ...func(*Evidence)) *Evidence {
	side := Side{
		End:  End{Interface: "eth0", InterfaceMTU: 1500, LinkGbps: 10, Buffer: WantedBuffer, CountsDrops: true},
		Load: Load{CPU: 300 * time.Millisecond},
	}
	e := &Evidence{
		Path: Path{Soft: true, MTU: 1024}, Client: side, Server: side,
		Op: "write", Mode: "bw", Size: 64 << 10, Conns: 1, Depth: 128, Gbps: 4, Messages: 7629, Elapsed: time.Second,
	}
	for _, change := range changes {
		change(e)
	}
	return e
}

func busy(e *Evidence)        { e.Server.CPU = e.Elapsed }
func resending(e *Evidence)   { e.Client.Retransmits = 10000 }
func dropping(e *Evidence)    { e.Server.SocketDrops = 50 }
func smallBuffer(e *Evidence) { e.Server.Buffer = 208 << 10 }
func onDevice(e *Evidence)    { e.Soft, e.Client.CountsDrops, e.Server.CountsDrops = false, false, false }
func onLoopback(e *Evidence)  { e.Loopback = true }
func noOffload(e *Evidence)   { e.Server.OffloadOff = true }
func small(e *Evidence)       { e.Size = 512 }
func jumbo(e *Evidence)       { e.Client.InterfaceMTU, e.Server.InterfaceMTU = 9000, 9000 }

func onIWARP(e *Evidence) { e.IWARP = true }
func cubic(e *Evidence)   { e.Client.SlowsAtLoss = true }

func roundTrip(d time.Duration) func(*Evidence) { return func(e *Evidence) { e.RoundTrip = d } }

func TestAdvice(t *testing.T) {
	for name, test := range map[string]struct {
		evidence      *Evidence
		code, command string
	}{
		"no evidence":                {evidence: unremarkable()},
		"at the limit":               {evidence: unremarkable(busy, resending, dropping, smallBuffer, func(e *Evidence) { e.Gbps = 9 })},
		"too short":                  {evidence: unremarkable(small, func(e *Evidence) { e.Elapsed = time.Millisecond })},
		"latency":                    {evidence: unremarkable(small, func(e *Evidence) { e.Gbps = 0 })},
		"a harmless small buffer":    {evidence: unremarkable(smallBuffer, roundTrip(20*time.Microsecond))},
		"drops in a full buffer":     {evidence: unremarkable(resending, dropping)},
		"resends, drops uncounted":   {evidence: unremarkable(resending, func(e *Evidence) { e.Server.CountsDrops = false })},
		"resends on loopback":        {evidence: unremarkable(resending, onLoopback)},
		"a few resends":              {evidence: unremarkable(func(e *Evidence) { e.Client.Retransmits = 20 })},
		"a stray rate cut":           {evidence: unremarkable(func(e *Evidence) { e.Client.RateCuts = 1 })},
		"no offload, idle cores":     {evidence: unremarkable(noOffload)},
		"a device that polls":        {evidence: unremarkable(onDevice, busy)},
		"the best of all sizes":      {evidence: unremarkable(small, func(e *Evidence) { e.AllSizes = true })},
		"atomics":                    {evidence: unremarkable(func(e *Evidence) { e.Op, e.Size, e.Gbps = "atomic", 8, 0.05 })},
		"soft, far away":             {evidence: unremarkable(roundTrip(16 * time.Millisecond))},
		"iwarp, with UDP's troubles": {evidence: unremarkable(onIWARP, busy, noOffload, smallBuffer, roundTrip(280*time.Microsecond))},
		"iwarp, clean under CUBIC":   {evidence: unremarkable(onIWARP, cubic)},

		"iwarp, loss nearby":   {unremarkable(onIWARP, cubic, resending, roundTrip(time.Millisecond)), "wire", "--wire direct"},
		"iwarp, loss far away": {unremarkable(onIWARP, cubic, resending, roundTrip(10*time.Millisecond)), "tcp-congestion-control", "=bbr"},
		"iwarp, BBR sends":     {unremarkable(onIWARP, resending, func(e *Evidence) { e.Server.SlowsAtLoss = true }), "path-loss", "dev eth0"},
		"iwarp, far away":      {unremarkable(onIWARP, roundTrip(16*time.Millisecond)), "depth", "-t 512"},

		"overflow":           {unremarkable(busy, resending, dropping, smallBuffer), "socket-buffer", "rmem_max=4194304"},
		"window too small":   {unremarkable(smallBuffer, roundTrip(280*time.Microsecond)), "socket-buffer", "sysctl"},
		"loss":               {unremarkable(busy, resending), "path-loss", "dev eth0"},
		"rate cuts":          {unremarkable(busy, resending, func(e *Evidence) { e.Server.RateCuts = 30 }), "congestion", "--timeline"},
		"small messages":     {unremarkable(busy, small), "message-size", "-s 64K"},
		"verifying":          {unremarkable(busy, func(e *Evidence) { e.Verify = true }), "verify", "without --verify"},
		"one at a time":      {unremarkable(func(e *Evidence) { e.Depth = 1 }), "depth", "-t 128"},
		"a device, far away": {unremarkable(onDevice, roundTrip(16*time.Millisecond)), "depth", "-t 512"},
		"deep already":       {unremarkable(onDevice, roundTrip(64*time.Millisecond), func(e *Evidence) { e.Depth = 512 }), "connections", "-q 4"},
		"offload off":        {unremarkable(busy, noOffload), "offload", "ethtool -K eth0 "},
		"offload unused":     {unremarkable(func(e *Evidence) { e.Client.OffloadUnused = true }), "offload", "unset"},
		"small frames":       {unremarkable(busy), "mtu", "eth0 mtu 9000"},
		"capped":             {unremarkable(busy, jumbo, func(e *Evidence) { e.MTUCapped = true }), "mtu", "without -m"},
		"a hostile name":     {unremarkable(busy, noOffload, func(e *Evidence) { e.Server.Interface = "a;reboot" }), "offload", "-K INTERFACE "},
	} {
		var got Advice
		if advice := advise(test.evidence); advice != nil {
			got = *advice
		}
		if string(got.Code) != test.code || !strings.Contains(got.Fix, test.command) {
			t.Errorf("%s: %+v, want %q with %q", name, got, test.code, test.command)
		}
	}
}

func TestLimit(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*Evidence)
		want   float64
	}{
		"MTU 1024":                {func(*Evidence) {}, 10 * 65536.0 / (65536 + 64*82 + 16)},
		"MTU 4096, IPv6":          {func(e *Evidence) { e.MTU, e.IPv6 = 4096, true }, 10 * 65536.0 / (65536 + 16*102 + 16)},
		"InfiniBand read":         {func(e *Evidence) { e.InfiniBand, e.Op = true, "read" }, 10 * 65536.0 / (65536 + 64*26 + 8)},
		"iwarp":                   {onIWARP, 10 * 65536.0 / (65536 + 2*20) * 1448 / 1538},
		"iwarp, jumbo at one end": {func(e *Evidence) { e.IWARP, e.IPv6, e.Client.InterfaceMTU = true, true, 9000 }, 9.279},
		"padding":                 {func(e *Evidence) { e.Op, e.Size, e.Gbps = "send", 1, 0.01 }, 10.0 / (4 + 82)},
		"the slower link":         {func(e *Evidence) { e.Server.LinkGbps = 5 }, 4.628},
		"one rate known":          {func(e *Evidence) { e.Client.LinkGbps = 0 }, 9.256},
		"both ways":               {func(e *Evidence) { e.Bidirectional = true }, 18.513},
		"no rate known":           {func(e *Evidence) { e.Client.LinkGbps, e.Server.LinkGbps = 0, 0 }, 0},
		"a false rate":            {func(e *Evidence) { e.Client.LinkGbps = 1 }, 0},
		"loopback":                {onLoopback, 0},
	} {
		e := unremarkable(test.change)
		if got := e.limitGbps(); math.Abs(got-test.want) > 0.001 {
			t.Errorf("%s: %v Gb/s, want %v", name, got, test.want)
		}
		if text := e.Explain().DescribeLimit("at MTU 1024"); strings.HasPrefix(text, "unknown") != (test.want == 0) {
			t.Errorf("%s: %q", name, text)
		}
	}
}

func TestClaimsOnlyWhatWasMeasured(t *testing.T) {
	x := unremarkable(onDevice, func(e *Evidence) { e.Elapsed = time.Millisecond }).Explain()
	if x.Client != (Usage{}) || x.Server != (Usage{}) {
		t.Errorf("a short run on a device gave %+v and %+v", x.Client, x.Server)
	}
}

func TestIWARPHasTheKernelsFiguresOnly(t *testing.T) {
	x := unremarkable(onIWARP, resending, func(e *Evidence) { e.SoftServer, e.TCPRoundTrip = true, 80*time.Microsecond }).Explain()
	if x.Client.SocketDrops != nil {
		t.Errorf("it counts a UDP socket's drops: %+v", x.Client)
	}
	if got, want := x.DescribeTCPLoss(), "TCP retransmits: client 10000, server 0; idle round trip 80 µs"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
