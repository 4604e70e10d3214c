//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// newRailPair has two shaped links. ssh is on the first.
func newRailPair(t *testing.T, firstMbps, secondMbps int) (cpPair, []*testlab.Rail) {
	rails := []*testlab.Rail{{Mbps: firstMbps}, {Mbps: secondMbps}}
	near, far := lab.RailHosts(t, rails...)
	return newCpPair(t, near, far), rails
}

// cutMidway makes a link lose everything in a direction once 2 MiB have crossed it, until the test ends.
func (p cpPair) cutMidway(t *testing.T, rail *testlab.Rail) {
	for _, m := range []*testlab.Machine{p.near, p.far} {
		p.sh(t, m, fmt.Sprintf("nft 'table netdev after_%s { chain in { type filter hook ingress device %[1]s priority 0; quota over 2 mbytes drop; }; }'", rail.NIC))
		t.Cleanup(func() { p.sh(t, m, "nft delete table netdev after_"+rail.NIC) })
	}
}

func TestCpOverSeveralLinks(t *testing.T) {
	const size = 48 << 20
	p, rails := newRailPair(t, 400, 200)
	p.sh(t, p.near, fmt.Sprintf("head -c %d /dev/urandom >src", size))
	first, second := rails[0].B.String(), rails[1].B.String()
	up, down := []string{p.dir + "/src", "far:" + p.dir + "/dst"}, []string{"far:" + p.dir + "/src", p.dir + "/dst"}

	// The kernel's counters judge the shares.
	for name, paths := range map[string][]string{"shares up": up, "shares down": down} {
		t.Run(name, func(t *testing.T) {
			before := []int{rails[0].Carried(t), rails[1].Carried(t)}
			var got struct {
				Via []struct {
					Remote string
					Bytes  int
				}
			}
			output := p.near.MustRun(t, p.cp("--json", "--via", "all", paths[0], paths[1]))
			if err := json.Unmarshal([]byte(output), &got); err != nil || len(got.Via) != 2 {
				t.Fatal(output, err)
			}
			for i, link := range got.Via {
				crossed := rails[i].Carried(t) - before[i]
				if link.Remote != rails[i].B.String() || link.Bytes < size/20 || link.Bytes > crossed || link.Bytes < crossed*8/10 {
					t.Errorf("%d bytes crossed link %d, and cp says:\n%s", crossed, i, output)
				}
			}
			p.sh(t, p.near, "cmp src dst; rm dst")
		})
	}
	for i, c := range []struct {
		name  string
		paths []string
	}{{"ssh's link is cut", up}, {"the other is cut", down}} {
		t.Run(c.name, func(t *testing.T) {
			p.cutMidway(t, rails[i])
			r := p.near.Run(t, p.cp("--via", first, "--via", second, c.paths[0], c.paths[1]))
			if t.Log(r); r.ExitCode != 0 {
				t.Fatal("the copy failed")
			}
			wantText(t, r.Stdout, "connected to "+first, "connected to "+second, "copied 1 file", "failed once")
			p.sh(t, p.near, "cmp src dst; rm dst")
		})
	}
	t.Run("one never works", func(t *testing.T) {
		defer rails[1].Drop(t)()
		r := p.near.Run(t, p.cp("--via", second, "--via", first, p.dir+"/verbena", "far:"+p.dir+"/dst"))
		wantText(t, r.Stderr, "warning: the link to "+second+" never came up")
		p.sh(t, p.near, "cmp verbena dst; rm dst")
	})
	t.Run("both are cut", func(t *testing.T) {
		p.cutMidway(t, rails[0])
		p.cutMidway(t, rails[1])
		cpWantFailure(t, p.near.Run(t, p.cp("--via", "all", "--timeout", "1", up[0], up[1])), "the copy was cut short", "again to resume")
	})
}
