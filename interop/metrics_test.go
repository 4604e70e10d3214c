//go:build interop

package interop

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

// scrapeChecked fetches the page with curl, and has Prometheus's own linter pass it.
func scrapeChecked(t *testing.T, from, server *testlab.Machine) (value func(series string) float64) {
	t.Helper()
	page := from.MustRun(t, testlab.Cmd("curl", "--silent", "--show-error", "--fail", fmt.Sprintf("http://%v:9174/metrics", server.IPv4)))
	from.MustRun(t, testlab.Cmd("promtool", "check", "metrics").WithStdin(page))
	return func(series string) float64 {
		t.Helper()
		match := regexp.MustCompile(`(?m)^verbena_` + regexp.QuoteMeta(series) + ` (.*)$`).FindStringSubmatch(page)
		if match == nil {
			t.Fatalf("no %s in:\n%s", series, page)
		}
		number, _ := strconv.ParseFloat(match[1], 64)
		return number
	}
}

func TestMetricsOfEngineAndRxe(t *testing.T) {
	client, server := lab.Host(t), lab.Guest(t)
	startServer(t, server, testlab.Cmd(lab.Build(t, "./cmd/verbena"), "serve", "--metrics", ":9174").AsNobody())
	const port, engine = `port_received_packets_total{device="rxe0",port="1"}`, "engine_received_packets_total"
	const packetsInAPing = 15 // 60,000 bytes at MTU 4096
	const framesInAPing = 3   // two sends and a read's response

	last := scrapeChecked(t, client, server)
	for _, step := range []struct {
		wire, grows string
		by          float64
	}{{"direct", engine, packetsInAPing}, {"roce", port, packetsInAPing}, {"iwarp", engine, framesInAPing}, {"direct", engine, packetsInAPing}} {
		client.MustRun(t, soft(t, "ping", "-c", "1", "-s", "60000", "--wire", step.wire, server.IPv4.String()))
		now := scrapeChecked(t, client, server)
		if now(step.grows) < last(step.grows)+step.by || now(engine) < last(engine) {
			t.Errorf("on %s, the port went from %v to %v packets and the engine from %v to %v",
				step.wire, last(port), now(port), last(engine), now(engine))
		}
		last = now
	}
	if last(`port_active{device="rxe0",port="1"}`) != 1 || last("serve_accepted_total") != 4 {
		t.Error("want an active port and four clients")
	}
}
