package job

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/shell"
)

func examineText(t testing.TB, text string) ([]finding.Finding, error) {
	return Examine(t.Context(), []string{Stdin}, strings.NewReader(text))
}

func eachLine(format string) func(string) string {
	return func(text string) (changed string) {
		for line := range strings.Lines(text) {
			changed += fmt.Sprintf(format, strings.TrimSuffix(line, "\n")) + "\n"
		}
		return changed
	}
}

func utf16(order unicode.Endianness) func(string) string {
	return func(text string) string {
		encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		return encoded
	}
}

var (
	savings = map[string]func(string) string{
		"CRLF":             eachLine("%s\r"),
		"byte-order mark":  func(text string) string { return "\ufeff" + text },
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
		"coloured":         eachLine("\x1b[1;32m%s\x1b[0m"),
		"grep --color":     strings.NewReplacer("NCCL", "\x1b[01;31m\x1b[KNCCL\x1b[m\x1b[K").Replace,
	}
	launchers = map[string]func(string) string{
		"Open MPI":     eachLine("[1,26]<stdout>:%s"),
		"MPICH":        eachLine("[3] %s"),
		"pdsh":         eachLine("10.0.0.7: [rank3]: %s"),
		"Ray":          eachLine("\x1b[36m(RayTrainWorker pid=83500, ip=10.0.0.7)\x1b[0m %s [repeated 7x across cluster]"),
		"CRI":          eachLine("2026-03-04T09:15:10.104729311Z stdout F %s"),
		"Docker":       eachLine(`{"log":"%s\n","stream":"stdout","time":"2026-03-04T09:15:10Z"}`),
		"progress bar": eachLine("Epoch 1:  3%%|#   | 12/400 [00:03<01:50,  3.5it/s]\r%s"),
	}
	quotation = regexp.MustCompile(`"([^"\\]|\\.)*"`)
)

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, s := range readSamples(t) {
		want, _ := examineText(t, s.text)
		for name, save := range savings {
			if got, err := examineText(t, save(s.text)); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s, %s: got error %v and %+v, want %+v", s.name, name, err, got, want)
			}
		}
		for name, launch := range launchers {
			if !s.isLog {
				break
			}
			got, err := examineText(t, launch(s.text))
			if err != nil || !slices.EqualFunc(got, want, sameButQuotes) {
				t.Errorf("%s, %s: got error %v and %+v, want %+v", s.name, name, err, got, want)
			}
		}
	}
}

// sameButQuotes allows a quoted line to have kept a launcher's suffix.
func sameButQuotes(a, b finding.Finding) bool {
	a.Evidence, b.Evidence = quotation.ReplaceAllString(a.Evidence, ""), quotation.ReplaceAllString(b.Evidence, "")
	return reflect.DeepEqual(a, b)
}

// A log may be cut at any byte, as when its job is killed.
func TestCutLogInventsNothing(t *testing.T) {
	for _, s := range readSamples(t) {
		if !s.isLog || s.verdict != "ok" {
			continue
		}
		read := func(text string) []string {
			e := new(exam)
			if _, err := e.log.Read("f", strings.NewReader(text)); err != nil {
				t.Fatal(err)
			}
			return slices.DeleteFunc(headlines(e.log.Findings()), func(line string) bool {
				return strings.HasPrefix(line, "unknown") || strings.Contains(line, "log-too-quiet")
			})
		}
		end := 0
		for line := range strings.Lines(s.text) {
			start := end
			end += len(line)
			either := slices.Concat(read(s.text[:start]), read(s.text[:end]))
			for cut := max(start, end-24); cut < end; cut++ {
				for _, got := range read(s.text[:cut]) {
					if !slices.Contains(either, got) {
						t.Errorf("%s, cut after %q: %s", s.name, s.text[start:cut], got)
					}
				}
			}
		}
	}
}

func TestCutLastLineOfAGrammar(t *testing.T) {
	for _, s := range readSamples(t) {
		if s.isLog || strings.HasSuffix(s.name, ".json") || strings.HasSuffix(s.name, ".sh") { // without #!, broken shell is no script
			continue
		}
		want, _ := examineText(t, s.text)
		got, err := examineText(t, s.text+`  note: "cut he`)
		lines := append(headlines(want), fmt.Sprint("unknown not-checked stdin:", strings.Count(s.text, "\n")+1))
		if err != nil || !slices.Equal(headlines(got), lines) {
			t.Errorf("%s: got error %v and %q, want %q", s.name, err, headlines(got), lines)
		}
	}
}

func TestRecordsInAVeryLongLine(t *testing.T) {
	record := longHeads("a> Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA\r")
	for before := startSize - len(record); before <= startSize; before += 20 {
		found, err := examineText(t, strings.Repeat(" ", before)+record+strings.Repeat(".", 300<<10)+longHeads("\nb! Cuda failure 'x'\n"))
		if got := headlines(found); err != nil || !slices.Equal(got, []string{"fail nccl-error stdin:2"}) || found[1].Subject != "rank 0 on node-a" {
			t.Fatalf("after %d bytes: got error %v and %+v", before, err, found)
		}
	}
}

func TestLimits(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\nspec:\n  containers: [{name: c}]\n"
	bomb := pod + "a0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 20 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	var hosts strings.Builder
	for i := range 1<<15 + 1 {
		fmt.Fprintf(&hosts, "n%d:1:1 [0] NCCL INFO Using network IB\n", i)
	}
	for name, c := range map[string]struct{ text, want string }{
		"alias bomb":       {bomb, "aliases stand for more"},
		"alias of itself":  {pod + "a: &a [*a]\n", "or for themselves"},
		"deep YAML":        {pod + "a: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000) + "\n", "nested too deeply"},
		"deep shell":       {"#SBATCH -N2\n" + strings.Repeat("( ", 100_000) + "\n", "cannot be read as a shell script"},
		"joined command":   {"#SBATCH -N2\nexport\u00a0NCCL_IB_DISABLE=1\nsrun x\n", "line 2 has a no-break space"},
		"joined settings":  {"#SBATCH -N2\nexport A=1\u00a0NCCL_IB_DISABLE=1\nsrun x\n", "line 2 has a no-break space"},
		"joined message":   {"#SBATCH -N2\necho a\u00a0b\nsrun x 'a\u00a0b' # a\u00a0b\n", ""},
		"fork bomb":        {"#SBATCH -N2\nf() { f; f; }\nf\n", "call themselves"},
		"large script":     {"#SBATCH -N2\n" + strings.Repeat("#\n", shell.MaxSize/2), "larger than 4 MiB"},
		"too many hosts":   {hosts.String(), "32768 hosts"},
		"doubling value":   {"#SBATCH -N2\nA=x\n" + strings.Repeat("A=$A$A\n", 200), ""},
		"a vast quantity":  {strings.Replace(pod, "name: c", "resources: {limits: {rdma/ib: 1e999999999}}", 1), ""},
		"a chain of pipes": {"#SBATCH -N2\n" + strings.Repeat("a && ", 5000) + "a\n", "too many commands"},
	} {
		if _, err := examineText(t, c.text); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

// jobLog is a healthy job's, in which each rank goes on to log its collectives.
func jobLog(ranks int) (start, steady string) {
	var first, rest strings.Builder
	for rank := range ranks {
		head := fmt.Sprintf("%d: gpu-%05d:%d:99 [%d] NCCL INFO ", rank, rank/8, 100+rank%8, rank%8)
		fmt.Fprintf(&first, "%sNET/IB : Using [0]mlx5_0:1/IB [RO]; OOB ib0:10.0.0.1<0>\n%[1]sUsing network IB\n", head)
		fmt.Fprintf(&first, "%scomm 0x1 rank %d nRanks %d nNodes %d localRanks 8\n", head, rank, ranks, ranks/8)
		fmt.Fprintf(&rest, "%sChannel 00/0 : %d[0] -> 0[0] [send] via NET/IB/0/GDRDMA\n", head, rank)
		fmt.Fprintf(&rest, "%sAllReduce: opCount 1a sendbuff 0x7f00 recvbuff 0x7f00 count 1048576 datatype 7 op 0 root 0 comm 0x1\n", head)
	}
	return first.String(), rest.String()
}

func TestMemoryDoesNotGrowWithLines(t *testing.T) {
	start, steady := jobLog(1024)
	steady = strings.ReplaceAll(steady, ": gpu", ":\x1b[0m gpu")
	allocations := func(rounds int) uint64 {
		parts := []io.Reader{strings.NewReader(start)}
		for range rounds {
			parts = append(parts, strings.NewReader(steady))
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		found, err := Examine(t.Context(), []string{Stdin}, io.MultiReader(parts...))
		runtime.ReadMemStats(&after)
		if err != nil || len(found) != 1 || !strings.HasPrefix(found[0].Subject, "ranks 0-1023 on gpu-00000, ") {
			t.Fatalf("got error %v and %+v", err, found)
		}
		return after.TotalAlloc - before.TotalAlloc
	}
	if short, long := allocations(8), allocations(48); long > short+1<<20 {
		t.Errorf("a log six times as long allocates %d bytes, against %d", long, short)
	}
}

func BenchmarkLog(b *testing.B) {
	start, steady := jobLog(1024)
	text := start + strings.Repeat(steady, 100)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		if _, err := examineText(b, text); err != nil {
			b.Fatal(err)
		}
	}
}

func TestInterruptWhileWaitingForInput(t *testing.T) {
	silent, writer := io.Pipe()
	defer writer.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Examine(ctx, []string{Stdin}, silent); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func FuzzExamine(f *testing.F) {
	for _, c := range readCases(f, "*") {
		f.Add(c.files[0].text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		found, err := examine([]string{Stdin}, strings.NewReader(text))
		if (err == nil) == (len(found) == 0) {
			t.Errorf("got error %v and %d findings", err, len(found))
		}
		for _, f := range found {
			if f.File != "stdin" || f.Line < 1 {
				t.Errorf("%s is at %v", f.Code, f.Place)
			}
		}
	})
}

func TestDenseManifestIsRefusedBeforeItIsParsed(t *testing.T) {
	const pod = "apiVersion: v1\nkind: Pod\n"
	for want, text := range map[string]string{
		"4000000 values; split it":             pod + "spec: [" + strings.Repeat("a,", 4_000_000) + "]\n",
		"at line 3 has more than about 100000": pod + "---\nspec: [" + strings.Repeat("a,", 100_000) + "]\n",
		"65536 objects":                        pod + strings.Repeat("---\n", 100_000),
	} {
		if _, err := examineText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// A long list is parsed an item at a time. Commas in a text make it seem long.
func TestLongListsGiveWhatShortOnesDo(t *testing.T) {
	const node = `{"metadata": {"name": "n%d", "annotations": {"a": "%s"}}, "status": {"allocatable": {"nvidia.com/gpu": 8,` + "\n" + `    "rdma/ib": %d}}}`
	const pod = `{"metadata": {"name": "p%d", "annotations": {"a": "%s"}}, "spec": {"containers": [` + "\n" + `    {"resources": {"requests": {"rdma/ib": %d}}}]}}`
	for name, form := range map[string]struct{ item, start, between, end string }{
		"JSON":           {node, `{"apiVersion": "v1", "items": [` + "\n", ",\n", `], "kind": "List"}`},
		"the API's JSON": {pod, `{"kind": "PodList", "apiVersion": "v1", "items": [`, ",", `]}`},
		"YAML":           {node, "apiVersion: v1\nitems:\n- ", "\n# next\n- ", "\nkind: List\n"},
		"indented YAML":  {node, "apiVersion: v1\nkind: List\nitems:\n  - ", "\n  - ", "\n"},
		"documents":      {node, "apiVersion: v1\nkind: Service\n---\n", "\n---\n", "\n"},
		"broken YAML":    {node, "apiVersion: v1\nkind: List\nitems:\n- ", "\n- ", "\n- a: b: c\n"},
	} {
		read := func(padding string) string {
			items := []string{fmt.Sprintf(form.item, 0, padding, 1), fmt.Sprintf(form.item, 1, padding, 0)}
			found, err := examineText(t, form.start+strings.Join(items, form.between)+form.end)
			return fmt.Sprintf("%+v %v", found, err)
		}
		if got, want := read(strings.Repeat(",", 60_000)), read(""); got != want || !strings.Contains(want, "rdma/ib") && !strings.Contains(want, "line 8") {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestManyProcessesOfOneHostAreToldApart(t *testing.T) {
	var log strings.Builder
	for range 2 {
		for pid := range 40 {
			fmt.Fprintf(&log, "a:%d:1 [0] NCCL INFO Using network IB\n", pid)
		}
	}
	if found, err := examineText(t, log.String()); err != nil || found[len(found)-1].Subject != "40 unnumbered ranks on a" {
		t.Errorf("got %+v, %v", found, err)
	}
}

func TestLogsWithNoBreakSpaces(t *testing.T) {
	for _, s := range readSamples(t) {
		if !s.isLog {
			continue
		}
		want, _ := examineFiles(t, s.testFile)
		got, err := examineFiles(t, testFile{s.name, strings.ReplaceAll(s.text, " ", "\u00a0")})
		if err != nil || !slices.Equal(headlines(got), headlines(want)) {
			t.Errorf("%s: got %q, %v; want %q", s.name, headlines(got), err, headlines(want))
		}
	}
}

// A manifest may be far larger than a script, whose parser takes hundreds of bytes for each command.
func TestScriptInAManifestHasAScriptsLimit(t *testing.T) {
	script := "torchrun x # " + strings.Repeat("x", 4<<20)
	found, err := examineText(t, "apiVersion: v1\nkind: Pod\nspec: {containers: [{command: [sh, -c, '"+script+"']}]}\n")
	if got := headlines(found); err != nil || !slices.Equal(got, []string{"unknown not-checked stdin:3"}) {
		t.Errorf("got error %v and %q", err, got)
	}
}

func TestUnknownWarningsAreQuotedUpToALimit(t *testing.T) {
	var log strings.Builder
	for i := range 100 {
		fmt.Fprintf(&log, "a! %c%c is odd\n", 'a'+i/26, 'a'+i%26)
	}
	found, err := examineText(t, longHeads(log.String()))
	if err != nil || finding.NewReport(found).Count(finding.Warn) != 34 || !strings.Contains(found[32].Evidence, "first of 68") {
		t.Errorf("got error %v and %+v", err, found)
	}
}

func TestDeathsAreSeenAnywhereInALine(t *testing.T) {
	const healthy = "a> Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA\n"
	for _, c := range []struct{ want, line string }{
		{"fail rank-died", "slurmstepd: error: *** STEP 41.0 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***"},
		{"fail rank-died", "slurmstepd: error: Detected 1 oom_kill event in StepId=41.0. Some of the step tasks have been OOM Killed."},
		{"fail rank-died", "slurmstepd: error: *** JOB 41 ON n1 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***"},
		{"fail rank-died", "E0101 00:00:00.1 123 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: -9) local_rank: 0 (pid: 10) of binary: /usr/bin/python"},
		{"warn rank-died", "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."},
		{"warn rank-died", "RuntimeError: CUDA error: an illegal memory access was encountered"},
		{"fail rank-died", "[n1:10   :0:10] Caught signal 7 (Bus error: nonexistent physical address)"},
		{"fail rank-died", "[n1:00010] *** Process received signal ***"},
		{"fail rank-died", "Fatal Python error: Aborted"},
		{"warn rank-died", "slurm_script: line 12:  10 Killed                  python train.py"},
		{"fail rank-died", "slurm_script: line 12:  10 Aborted                 (core dumped) python train.py"},
		{"fail rank-died", "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES"},
		{"fail rank-died", "MPI_ABORT was invoked on rank 3 in communicator MPI_COMM_WORLD"},
		{"fail rank-died", "ORTE has lost communication with a remote daemon."},
		{"fail rank-died", "prterun has exited due to process rank 1 with PID 0 on node n2 calling"},
		{"fail rank-died", "Primary job  terminated normally, but 1 process returned"},
		{"warn rank-died", "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task."},
		{"fail rank-died", "F0101 00:00:00.1 10 client.h:77] Terminating process because the JAX distributed service detected fatal errors."},
		{"fail rank-died", "F external/xla/xla/service/rendezvous.cc:127] Termination timeout for `acquire clique` of 40 seconds exceeded. Exiting to ensure a consistent program state."},
		{"fail nccl-error", "torch.distributed.DistBackendError: [1] is setting up NCCL communicator and retrieving ncclUniqueId from [0]"},
		{"fail rank-died", "torch.distributed.DistNetworkError: Connection reset by peer"},
		{"fail rank-died", "torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 1/2 clients joined."},
		{"fail rank-died", "torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGKILL"},
		{"fail nccl-error", "Failed, NCCL error main.cu:88 'internal error - please report this issue to the NCCL developers'"},
		{"fail nccl-error", "cupy_backends.cuda.libs.nccl.NcclError: NCCL_ERROR_INVALID_USAGE: invalid usage"},
		{"fail rank-died", ".. n1 pid 10: Test failure common.cu:876"},
		{"fail rank-died", "# Out of bounds values : 12 FAILED"},
		{"fail rank-died", "ERROR 01-01 [multiproc_worker_utils.py:120] Worker VllmWorkerProcess pid 10 died, exit code: -11"},
		{"", "srun: error: ioctl(TIOCGWINSZ): Inappropriate ioctl for device"},
		{"", "srun: error: WARNING: Multiple leaf switches contain nodes: n[1-4]"},
		{"", "srun: error: Ignoring --cpu-bind: not supported"},
		{"", "slurmstepd: error: couldn't chdir to `/home/a': No such file or directory: going to /tmp instead"},
		{"warn rank-died", "sample 3 prompt: \"Why does my C program give Segmentation fault?\" reward 0.5"},
		{"fail rank-died", "srun: error: Node failure on n2"},
		{"", "# Out of bounds values : 0 OK"},
	} {
		for _, prefix := range []string{"", "1: ", "12: ", "123: "} {
			found, err := examineText(t, longHeads(healthy)+prefix+c.line)
			if got := strings.TrimSuffix(strings.Join(headlines(found), ", "), " stdin:2"); err != nil || got != c.want {
				t.Errorf("%q: got error %v and %q, want %q", prefix+c.line, err, got, c.want)
			}
		}
	}
}
