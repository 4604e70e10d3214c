package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// sbatch reads its own lines with its own rules, so what goes there needs no quotes.
var partitionPattern = regexp.MustCompile(`^[\w.,+-]*$`)

func (j Job) sbatch() ([]byte, error) {
	switch {
	case j.Namespace+j.Resource+j.Network != "" || j.Rails > 0 || j.Attachments || len(j.NodeSelector) > 0:
		return nil, errors.New("--namespace, --resource, --rails, --network, --attachments and --node-selector are for Kubernetes, " +
			"which needs --image; a Slurm job has no image, and sees all of a node's ports")
	case !partitionPattern.MatchString(j.Partition):
		return nil, fmt.Errorf("--partition %q is not a partition's name", j.Partition)
	}
	var script bytes.Buffer
	option := func(name string, value any) { fmt.Fprintf(&script, "#SBATCH --%s=%v\n", name, value) }
	script.WriteString("#!/bin/bash\n")
	option("job-name", j.Name)
	option("nodes", j.Nodes)
	if j.Partition != "" {
		option("partition", j.Partition)
	}
	if j.GPUs > 0 {
		option("gpus-per-node", j.GPUs)
	}
	script.WriteString("#SBATCH --exclusive\n")

	// The soft limit on locked memory would otherwise be that of the shell that submits.
	command := []string{"srun", "--propagate=NONE"}
	if j.NCCL {
		option("ntasks-per-node", j.GPUs)
		script.WriteString("\n# For 'verbena doctor job' to read in the output.\nexport NCCL_DEBUG=INFO\n" +
			"# Fail, rather than fall back to TCP. Remove this if the fabric needs a plugin, as EFA does.\nexport NCCL_NET=IB\n\n" +
			"# all_reduce_perf must be built with MPI=1.\n")
		command = slices.Concat(command, []string{"--mpi=pmix"}, j.allReduce())
	} else {
		option("ntasks-per-node", 1)
		script.WriteString("#SBATCH --no-kill\n\n# Only those who know this can take a rank's place.\n" +
			`export VERBENA_TOKEN="${VERBENA_TOKEN:-$(head -c 18 /dev/urandom | base64)}"` +
			"\n\n# A node that fails is a finding, and must not end the job.\n")
		command = slices.Concat(command, []string{"--no-kill", "--kill-on-bad-exit=0", "--wait=0", "verbena", "mesh", "--provider", "verbs"}, j.Args)
		if j.Key != nil {
			command = append(command, "--key-file", j.KeyFile)
		}
	}
	line, err := shellLine(command)
	script.WriteString(line + "\n")
	return script.Bytes(), err
}

func shellLine(words []string) (string, error) {
	quoted := make([]string, len(words))
	for i, word := range words {
		// Quote would wrap --name=value as if it were an assignment.
		flag, value, isFlag := strings.Cut(word, "=")
		if isFlag = isFlag && flagPattern.MatchString(flag); !isFlag {
			value = word
		}
		var err error
		if quoted[i], err = syntax.Quote(value, syntax.LangBash); err != nil {
			return "", fmt.Errorf("%q: %w", word, err)
		}
		if isFlag {
			quoted[i] = flag + "=" + quoted[i]
		}
	}
	return strings.Join(quoted, " "), nil
}

var flagPattern = regexp.MustCompile(`^--[a-z-]+$`)
