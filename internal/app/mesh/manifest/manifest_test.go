package manifest

import (
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/shell"
)

func TestMistakesNameTheirFlag(t *testing.T) {
	for _, test := range []struct {
		job  Job
		want string
	}{
		{Job{Nodes: 1}, "--nodes"},
		{Job{Nodes: 2, Name: "My Job"}, "--name"},
		{Job{Nodes: 2, Name: "4gpus"}, "--name"},
		{Job{Nodes: 2, Rails: 8}, "needs --image"},
		{Job{Nodes: 2, Partition: "a\nb"}, "--partition"},
		{Job{Nodes: 2, Args: []string{"a\x00"}}, "a\\x00"},
		{Job{Nodes: 2, NCCL: true, Args: []string{"--incast"}}, "--nccl-tests"},
		{Job{Nodes: 2, Image: "a b"}, "--image"},
		{Job{Nodes: 2, Image: "i", Partition: "p"}, "--partition"},
		{Job{Nodes: 2, Image: "i", Resource: "ib"}, "--resource"},
		{Job{Nodes: 2, Image: "i", Resource: "rdma/a b"}, "--resource"},
		{Job{Nodes: 2, Image: "i", Network: "a,b"}, "--network"},
		{Job{Nodes: 2, Image: "i", Namespace: "A"}, "--namespace"},
		{Job{Nodes: 2, Image: "i", Attachments: true}, "--rails"},
		{Job{Nodes: 2, Image: "i", NodeSelector: map[string]string{"a": "b c"}}, "--node-selector"},
	} {
		if _, err := test.job.Text(); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v, want %q", test.job, err, test.want)
		}
	}
}

func TestArgumentsReachMeshAsTheyAre(t *testing.T) {
	args := []string{"--html", "it's $(HOME) `x`; *.html", "--html=a b", "--device=", "a=b"}
	script, err := Job{Nodes: 2, Args: args}.Text()
	if err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(strings.TrimSpace(string(script)), "\n")
	words, err := shell.Fields(lines[len(lines)-1], nil)
	if err != nil || !slices.Equal(words[len(words)-len(args):], args) {
		t.Errorf("the shell reads %q, %v", words, err)
	}
	if job, _ := (Job{Nodes: 2, Image: "i", Args: args}).Text(); !strings.Contains(string(job), "$$(HOME)") {
		t.Errorf("the kubelet would expand an argument of:\n%s", job)
	}
}

func TestEveryJobGivesItsRanksAToken(t *testing.T) {
	for _, job := range []Job{{Nodes: 2}, {Nodes: 2, Image: "i"}} {
		if text, err := job.Text(); err != nil || !strings.Contains(string(text), "VERBENA_TOKEN") {
			t.Errorf("got %v and:\n%s", err, text)
		}
	}
}
