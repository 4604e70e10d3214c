package peer

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
)

func TestWires(t *testing.T) {
	on := func(wire verbena.Wire, t trip) trip {
		t.info.Wire = wire
		return t
	}
	overTCP, overUDP := on(verbena.WireIWARP, worked), on(verbena.WireDirect, worked)
	hungUp := trip{stage: connecting, err: io.EOF}
	tried := func(iwarp, direct *trip) func(*observation) {
		return func(o *observation) {
			o.wire, o.wireTrips = verbena.WireAuto, map[verbena.Wire]*trip{verbena.WireIWARP: iwarp, verbena.WireDirect: direct}
		}
	}
	onlyIWARP := func(o *observation) { o.wire = verbena.WireIWARP }
	noTCP := func(o *observation) { o.contact.tcpErr = verbena.ErrTimeout }
	noUDP := func(o *observation) { o.ways[direct][outward] = new(way) }
	narrow := func(o *observation) {
		w := &way{sizes: []probe{{Kind: ethernet, Size: 1472}, {Kind: linkSize, Size: 8972}}}
		w.heard.Counts[plain], w.heard.Counts[ethernet] = 1, 1
		o.ways[direct][outward] = w
	}
	for name, test := range map[string]struct {
		seen  *observation
		want  string
		texts []string
	}{
		"both work": {observe(bare, bare, overTCP, tried(&overTCP, &overUDP)), "", []string{"iwarp works, direct works; auto takes iwarp"}},
		"TCP blocked": {
			observe(bare, bare, overUDP, tried(nil, &overUDP), noTCP), "warn firewall",
			[]string{"iwarp is blocked, direct works; auto takes direct", "stays on UDP", "ufw allow 7174/tcp"},
		},
		"UDP blocked": {
			observe(bare, bare, overTCP, tried(&overTCP, nil), noUDP), "warn firewall",
			[]string{"iwarp works, direct is blocked; auto takes iwarp", "without ListenTCP", "ufw allow 7174/udp"},
		},
		"UDP fails behind TCP": {observe(bare, bare, overTCP, tried(&overTCP, &onlySmall)), "warn rdma-failed", []string{"--wire direct"}},
		"an older server":      {observe(bare, bare, overUDP, tried(&hungUp, &overUDP)), "", []string{"iwarp is not served"}},
		"TCP hangs on full packets": {
			observe(bare, bare, on(verbena.WireIWARP, onlySmall), tried(&onlySmall, &overUDP), narrow), "fail path-mtu-too-small",
			[]string{"The iwarp wire hangs", "use --wire direct"},
		},

		"iwarp needs no UDP":       {observe(bare, bare, overTCP, onlyIWARP, noUDP), "", []string{"wire iwarp"}},
		"iwarp needs TCP":          {observe(bare, bare, timedOut, onlyIWARP, noTCP), "fail firewall", []string{"TCP 7174"}},
		"iwarp of an older server": {observe(bare, bare, hungUp, onlyIWARP), "fail iwarp-not-served", nil},

		"an iWARP card facing soft":            {observe(iwarp, bare, worked), "", nil},
		"an iWARP card facing an older server": {observe(iwarp, bare, hungUp), "fail iwarp-not-served", nil},
		"an iWARP card needs TCP":              {observe(iwarp, bare, timedOut, noTCP), "fail firewall", nil},
	} {
		findings := judge(test.seen)
		if got := summarize(findings); got != test.want {
			t.Errorf("%s: got %q, want %q in:\n%v", name, got, test.want, findings)
		}
		for _, text := range test.texts {
			if !strings.Contains(fmt.Sprint(findings), text) {
				t.Errorf("%s: no %q in:\n%v", name, text, findings)
			}
		}
	}
}
