//go:build interop

package interop

import (
	"strings"
	"syscall"
	"testing"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestRunHidesRealDevices(t *testing.T) {
	got := lab.Guest(t).Run(t, lab.UnderRun(t, "ibv_devices"))
	wantText(t, got.Stderr, "warning: hiding rxe0")
	if got.ExitCode != 0 || strings.Contains(got.Stdout, "rxe0") || !strings.Contains(got.Stdout, "verbena_eth0") {
		t.Errorf("want verbena_eth0 in place of rxe0, got %v", got)
	}
}

func TestRunIsTheProgram(t *testing.T) {
	host := lab.Host(t)
	// One thread shows that a program which makes no RDMA call does not start Go.
	got := host.Run(t, lab.UnderRun(t, "sh", "-c", "cat; ls /proc/$$/task | wc -l; exit 42").WithStdin("input "))
	if got.ExitCode != 42 || got.Stdout != "input 1\n" || got.Stderr != "" {
		t.Errorf("got %v", got)
	}

	server := startListening(t, host, lab.UnderRun(t, "ibv_rc_pingpong", "-g", "1"), pingpongPort)
	server.Signal(syscall.SIGTERM)
	if got := server.Wait(t); got.Signal != syscall.SIGTERM {
		t.Errorf("after SIGTERM, got %v", got)
	}

	script := `trap '' INT; cd /bin; PATH=. "$0" run sh -c 'kill -INT $$; echo alive'`
	wantText(t, host.MustRun(t, testlab.Cmd("sh", "-c", script, lab.Installed(t))), "alive")

	wantText(t, host.Run(t, lab.UnderRun(t, "no-such-program")).Stderr, "cannot run no-such-program")
}

func TestRunFollowsRxesRules(t *testing.T) {
	rules := lab.BuildC(t, "testdata/verbs/rules.c")
	want := lab.Guest(t).MustRun(t, testlab.Cmd(rules))
	if got := lab.Host(t).MustRun(t, lab.UnderRun(t, rules)); got != want {
		t.Errorf("rates and names:\n%s\nlibibverbs has:\n%s", got, want)
	}
}

func TestRunLeavesTheProcessItsOwn(t *testing.T) {
	host, process := lab.Host(t), lab.BuildC(t, "testdata/verbs/process.c")
	for _, check := range []string{
		"exit_in_handler", "jump_from_handler", "verbs_in_handler", "first_verb_in_handler", "signal_in_destroy",
		"signal_in_cm_destroy", "keep_settings", "die_as_usual",
	} {
		t.Run(check, func(t *testing.T) { host.MustRun(t, lab.UnderRun(t, process, check).WithTimeout(programTimeout)) })
	}
}

func TestRunPortFollowsTheLink(t *testing.T) {
	host := lab.Host(t)
	watcher := host.Start(t, lab.UnderRun(t, lab.BuildC(t, "testdata/verbs/habits.c"), "watch_port").WithTimeout(programTimeout))
	watcher.WaitLine(t, "watching")
	host.SetMTU(t, 1000)
	wantServed(t, watcher)
}

func TestRunHabits(t *testing.T) {
	host, habits := lab.Host(t), lab.BuildC(t, "testdata/verbs/habits.c")
	for habit, said := range map[string][]string{
		"lacking": {
			"ibv_create_qp: queue pair type 8", "ibv_alloc_null_mr: not supported", "verbena: ibv_create_cq_ex",
			"ibv_reg_dmabuf_mr: not supported", "ibv_attach_mcast: not supported", "ibv_post_send: opcode 10: not supported",
		},
		"fork_late": {"forked after"}, "exit_untidily": nil, "exit_at_once": nil, "unmap_early": nil,
		"use_signals": nil, "post_and_poll": nil, "use_device_buffers": nil,
	} {
		t.Run(habit, func(t *testing.T) {
			got := host.Run(t, lab.UnderRun(t, habits, habit).WithEnv("VERBENA_DEBUG=1", "GOGC=off").WithTimeout(programTimeout))
			if got.ExitCode != 0 {
				t.Fatal(got)
			}
			wantText(t, got.Stderr, said...)
		})
	}
	if got := host.Run(t, lab.UnderRun(t, habits, "lacking")); got.Stderr != "" {
		t.Errorf("without VERBENA_DEBUG, got %v", got)
	}
}
