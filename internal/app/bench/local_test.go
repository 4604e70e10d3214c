package bench

import (
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
)

func TestTheLocalServerListensWhereTheClientDials(t *testing.T) {
	for want, cfg := range map[string]verbena.Config{
		"--provider auto --wire iwarp":                {Wire: verbena.WireAuto},
		"--provider auto --wire direct":               {MTU: 1024},
		"--provider soft --wire direct":               {Provider: verbena.ProviderSoft, DCQCN: verbena.DCQCN{Off: true}},
		"--provider soft --wire roce":                 {Provider: verbena.ProviderSoft, Wire: verbena.WireRoCE},
		"--provider verbs --wire auto":                {Provider: verbena.ProviderVerbs},
		"--provider auto --wire auto --device rxe0:1": {Device: "rxe0:1", Wire: verbena.WireAuto},
	} {
		if got := strings.Join(localArgs(cfg), " "); !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}
