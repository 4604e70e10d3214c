//go:build interop

package benchmarks

import (
	"fmt"
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// keyRows show what encryption costs.
func keyRows(at place) []row {
	write := bulk("write", mib).at(at)
	send := job{name: "send-latency", op: "send", size: 8, unit: micros}.at(at)
	return []row{
		goal{"tls", streams(at, "tls", "writes", gbps), report.AtLeast(0.9)}.row(write.name, "key", write.withKey()),
		goal{"plain", send.byDefault(), report.AtMost(1.25)}.row(send.name, "key", send.withKey()),
	}
}

func (j job) withKey() measurement {
	m := j.byDefault()
	m.name, m.run = "verbena "+j.name+"/key", func(t *testing.T, p pair) output.Figures {
		file := t.TempDir() + "/key"
		p.server.MustRun(t, testlab.Cmd(lab.Build(t, "./cmd/verbena"), "keygen", file))
		return j.measurement("key", fmt.Sprint("--provider soft --key-file ", file), func(t *testing.T, got output.Path) {
			if !got.Encrypted {
				t.Fatalf("ran on %+v", got)
			}
		}).run(t, p)
	}
	return m
}
