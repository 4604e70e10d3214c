// Package manifest writes jobs for Kubernetes and Slurm that run a mesh, or NCCL's
// own test on the same resources.
package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/verbena-rdma/verbena/internal/app/mesh"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
)

const (
	maxGPUs = 64
	// maxName leaves room in a host name's 63 bytes for "-worker-16383".
	maxName = 50
)

// A Job says what to write. A zero field takes its default, except Nodes.
type Job struct {
	Name    string
	Nodes   int
	GPUs    int // on each node
	NCCL    bool
	Program string   // the path of all_reduce_perf
	Args    []string // for verbena mesh
	Key     []byte   // may be nil
	KeyFile string   // where Slurm's nodes find that key

	// For Kubernetes, which an image chooses.
	Image, Namespace  string
	Resource, Network string // with Rails, what comes before each rail's number
	Rails             int
	Attachments       bool
	NodeSelector      map[string]string

	Partition string // for Slurm only
}

// allReduce has each process drive one GPU, with messages large enough to show the network.
func (j Job) allReduce() []string {
	return []string{cmp.Or(j.Program, "all_reduce_perf"), "-b", "512M", "-e", "8G", "-f", "2", "-g", "1"}
}

// Text returns the job's file. An error names the flag at fault.
func (j Job) Text() ([]byte, error) {
	if j.NCCL {
		j.Name, j.GPUs = cmp.Or(j.Name, "nccl-tests"), cmp.Or(j.GPUs, 8)
	}
	j.Name = cmp.Or(j.Name, "verbena-mesh")
	switch {
	case j.Nodes < 2 || j.Nodes > mesh.MaxNodes:
		return nil, fmt.Errorf("--nodes must be from 2 to %d", mesh.MaxNodes)
	case j.GPUs < 0 || j.GPUs > maxGPUs:
		return nil, fmt.Errorf("--gpus must be from 0 to %d", maxGPUs)
	case j.Rails < 0 || j.Rails > agent.MaxPorts:
		return nil, fmt.Errorf("--rails must be from 1 to %d", agent.MaxPorts)
	case len(j.Name) > maxName || len(content.IsDNS1123Label(j.Name)) > 0 || j.Name[0] < 'a': // a Service's starts with a letter
		return nil, fmt.Errorf("--name is at most %d lower-case letters, digits and hyphens, from a letter to a letter or digit", maxName)
	case j.NCCL && len(j.Args) > 0:
		return nil, errors.New("--nccl-tests does not run mesh, so it takes no flags after --")
	case j.NCCL && j.Key != nil:
		return nil, errors.New("--nccl-tests does not run mesh, so it takes no key")
	case j.Program != "" && !j.NCCL:
		return nil, errors.New("--nccl-program needs --nccl-tests")
	case j.Image != "":
		return j.kubernetes()
	}
	return j.sbatch()
}

// valid turns the complaints of package content into an error.
func valid(flag, value string, complaints []string) error {
	if len(complaints) == 0 {
		return nil
	}
	return fmt.Errorf("%s %q: %s", flag, value, strings.Join(complaints, "; "))
}
