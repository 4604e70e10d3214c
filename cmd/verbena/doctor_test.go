package main

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
)

func TestFindingsAsText(t *testing.T) {
	var out strings.Builder
	err := printFindings(&out, []finding.Finding{
		{Code: "acs", Severity: finding.Unknown, Subject: "gpu\x1b[2J", Evidence: "one\ntwo"},
		{
			Code: "link-down", Severity: finding.Fail, Subject: "mlx5_0:1",
			Evidence: strings.Repeat("ninechars ", 10), Fix: "Bring it up:\n$ sudo ip link set eth0 up",
		},
	}, false)
	want := `FAIL     link-down: mlx5_0:1
         ninechars ninechars ninechars ninechars ninechars ninechars ninechars ninechars ninechars
         ninechars
         Bring it up:
           $ sudo ip link set eth0 up

UNKNOWN  acs: gpu\x1b[2J
         one\ntwo

verdict: fail (1 fail, 0 warn, 1 unknown)
`
	if out.String() != want || !errors.Is(err, errVerdictFail) {
		t.Errorf("got error %v and\n%s\nwant\n%s", err, &out, want)
	}
}

func TestFindingsAsJSON(t *testing.T) {
	var out strings.Builder
	err := printFindings(&out, []finding.Finding{{Code: "memlock", Severity: finding.Warn, Subject: "s", Evidence: "e"}}, true)
	if err != nil {
		t.Errorf("a warning gives the error %v", err)
	}
	got, _ := json.Marshal(json.RawMessage(out.String()))
	want := `{"version":"` + version() + `","verdict":"warn","findings":[{"code":"memlock","severity":"warn","subject":"s","evidence":"e","fix":""}]}`
	if string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestIgnoredFindingsAreOnlyInfo(t *testing.T) {
	const onTCP = "a:1:2 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[0] [send] via NET/Socket/0\n"
	for _, c := range []struct{ log, flags, want string }{
		{onTCP, "", "verdict: fail"},
		{onTCP, "--ignore memlock", "verdict: fail"},
		{onTCP, "--ignore acs,socket-fallback --ignore memlock", "INFO     socket-fallback"},
		{onTCP + "RuntimeError: NCCL Error 2: unhandled system error\n", "--ignore socket-fallback", "verdict: fail (1 fail"},
		{"NCCL version 2.21.5+cuda12.4\n", "--ignore log-too-quiet", "INFO     log-too-quiet"},
		{onTCP, "--ignore socket-fallback,transport", "INFO     transport: rank 0 on a\n         stdin:1\n         Network"},
		{onTCP, "--ignore socket", `no finding has the code "socket"`},
	} {
		var out strings.Builder
		cmd := newDoctorJobCommand()
		cmd.SetArgs(append(strings.Fields(c.flags), "-"))
		cmd.SetIn(strings.NewReader(c.log))
		cmd.SetOut(&out)
		cmd.SetErr(&out)
		if err := cmd.Execute(); !strings.Contains(out.String(), c.want) || (err == nil) != strings.HasPrefix(c.want, "INFO") {
			t.Errorf("%s: got error %v and\n%s", c.flags, err, &out)
		}
	}
}
