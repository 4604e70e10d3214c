package conformance

import (
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena"
)

// testVerdicts checks the suite itself: neither half can fail unseen.
func testVerdicts(t *testing.T) {
	nothing := func(*half) {}
	waiting := func(h *half) { h.recv(h.connect()) }
	failing := func(h *half) { h.connect(); h.want(false, "on purpose") }
	wings := capability{"wings", func(i verbena.Info) bool { return i.PrivateData[0] == 0 }} // only the dialer has them
	tests := []struct {
		testCase
		want verdict
	}{
		{testCase{"passes", both(nothing)}, verdict{passed, ""}},
		{testCase{"listener fails", halves{waiting, failing}}, verdict{failed, "listener: on purpose"}},
		{testCase{"dialer fails", halves{failing, waiting}}, verdict{failed, "dialer: on purpose"}},
		{testCase{"skips", wings.needed(both(failing))}, verdict{skipped, "listener: the connection from soft has no wings"}},
		{testCase{"unknown", both(nothing)}, verdict{failed, "listener: no case is named"}},
	}
	e := softEnd(verbena.WireDirect, nil)
	for _, test := range tests[:len(tests)-1] {
		e.cases = append(e.cases, test.testCase)
	}
	address, served := e.serveLoopback(t)
	run, err := e.dialFirst(t.Context(), address)
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range tests {
		got := e.dialCase(t.Context(), address, test.testCase)
		if got.kind != test.want.kind || !strings.HasPrefix(got.text, test.want.text) {
			t.Errorf("%s: got verdict %+v, want %+v", test.name, got, test.want)
		}
	}
	_ = run.Close()
	err = <-served
	for _, want := range []string{"listener: on purpose", "dialer: on purpose", "the dialer did not finish"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the listener's report lacks %q: %v", want, err)
		}
	}
}
