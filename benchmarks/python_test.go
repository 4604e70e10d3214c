//go:build interop

package benchmarks

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/benchmarks/output"
	"github.com/verbena-rdma/verbena/benchmarks/report"
	"github.com/verbena-rdma/verbena/internal/expect"
	"github.com/verbena-rdma/verbena/internal/testlab"
)

// pythonRows move one array of 2 GiB between two namespaces.
func pythonRows() []row {
	const work, arrayMiB, beyondMiB = "python-array-2G", 2048.0, 64.0
	python := arrays("Python send", gbps, true, pythonArrays("verbena"))
	inGo := arrays("bulk as Python's send", gbps, true, func(t *testing.T, role, address string) testlab.Command {
		return testlab.Cmd(lab.Build(t, "./benchmarks/arrays"), role, address)
	})
	onlyArray := measurement{"Python's array alone", mebibytes, veth, func(t *testing.T, p pair) output.Figures {
		return p.runClient(t, pythonArrays("idle")(t, "send", ""), output.Ceiling)
	}}
	return []row{
		goal{"go", inGo, report.AtLeast(0.9)}.row(work+veth.suffix, defaultWire, python),
		goal{"torch-gloo", arrays("torch.distributed on Gloo", gbps, false, pythonArrays("gloo")), report.Above(1)}.
			row(work+veth.suffix, defaultWire, python),
		goal{"array", onlyArray, report.AtMost(1 + beyondMiB/arrayMiB)}.
			row(work+"-memory"+veth.suffix, defaultWire, arrays("Python's memory", mebibytes, false, pythonArrays("memory"))),
	}
}

type arrayProgram func(t *testing.T, role, address string) testlab.Command

func pythonArrays(work string) arrayProgram {
	return func(t *testing.T, role, address string) testlab.Command {
		program := expect.Value(os.ReadFile("arrays/arrays.py"))(t)
		return testlab.Cmd(lab.Python(t), "-", work, role, address).WithStdin(string(program)).WithEnv("GLOO_SOCKET_IFNAME=eth0")
	}
}

func arrays(name string, u unit, saysWire bool, program arrayProgram) measurement {
	return measurement{name + veth.suffix, u, veth, func(t *testing.T, p pair) output.Figures {
		address := fmt.Sprint(p.address, ":", freshPort())
		receiver := p.server.Start(t, program(t, "receive", address))
		receiver.WaitLine(t, "^listening")
		figures := p.runClient(t, program(t, "send", address), func(text string) (output.Figures, error) {
			if saysWire {
				checkDefaultWire(t, text)
			}
			return output.Ceiling(text[max(strings.Index(text, "{"), 0):]) // after Gloo's greeting
		})
		if result := receiver.Wait(t); result.ExitCode != 0 { // it checks the bytes
			t.Fatal(result)
		}
		return figures
	}}
}
