package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/doctor"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/kube"
	"github.com/verbena-rdma/verbena/internal/app/doctor/peer"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/host"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find out why RDMA does not work, and how to fix it",
		Long: `Find out why RDMA does not work on this machine, or works badly, and print the
commands that fix it. It changes nothing, and needs no root.

Run it as the user, and in the container or job, that has the trouble: limits and
access differ between them. Root can also read the firewall and PCIe ACS. The NCCL
and UCX variables in its environment are checked against the devices. On Windows and
macOS, which have only the soft provider, it prints the firewall's rules to add.

Root causes come first, and their echoes are left out. What could not be read is
UNKNOWN, which is neither a pass nor a fault. The exit status is 1 after a FAIL.

--save keeps what was read, for a bug report. That includes the machine's IP and
hardware addresses, LD_LIBRARY_PATH and those variables, and no keys or passwords.`,
		Example: `  verbena doctor
  verbena doctor --save pc1.tar.gz
  verbena doctor --root pc1.tar.gz --json
  verbena doctor peer pc2
  verbena doctor job slurm-4711.out`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := cmd.Flags().Bool("json", false, "print the findings as JSON")
	ignored := addIgnoreFlag(cmd)
	var root, save string
	cmd.Flags().Var((*pathFlag)(&root), "root", "examine the files below `DIR`, or an archive from --save, and not this machine")
	cmd.Flags().Var((*pathFlag)(&save), "save", "write what was read to `FILE`, a .tar.gz")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		diagnosis, err := examineMachine(cmd.Context(), root)
		if err != nil {
			return err
		}
		if save != "" {
			if err := saveDiagnosis(diagnosis, save); err != nil {
				return fmt.Errorf("--save: %w", err)
			}
			if !*asJSON {
				defer fmt.Fprintf(cmd.OutOrStdout(), "saved as %s\n", termtext.Escape(save))
			}
		}
		return printFindings(cmd.OutOrStdout(), ignored.apply(diagnosis.Findings), *asJSON)
	}
	cmd.AddCommand(newDoctorPeerCommand(), newDoctorJobCommand(), newDoctorEnvCommand(), newDoctorClusterCommand())
	return cmd
}

func examineMachine(ctx context.Context, root string) (*doctor.Diagnosis, error) {
	if root == "" {
		return doctor.Live(ctx)
	}
	return doctor.Saved(ctx, root)
}

func saveDiagnosis(diagnosis *doctor.Diagnosis, name string) error {
	var archive bytes.Buffer
	if err := diagnosis.Save(&archive, version()); err != nil {
		return err
	}
	return os.WriteFile(name, archive.Bytes(), 0o666)
}

var errVerdictFail = errors.New("a check failed")

type findingsDocument struct {
	Version string `json:"version"`
	finding.Report
}

// printFindings prints the report on findings, which are in the order that
// finding.NewReport asks for. Its error makes the command exit with status 1.
func printFindings(w io.Writer, findings []finding.Finding, asJSON bool) error {
	report := finding.NewReport(findings)
	var err error
	if asJSON {
		err = printJSON(w, findingsDocument{version(), report})
	} else {
		_, err = io.WriteString(w, report.Text())
	}
	return cmp.Or(err, verdictError(report))
}

func verdictError(report finding.Report) error {
	if report.Verdict == finding.VerdictFail {
		return errVerdictFail
	}
	return nil
}

type adviceDocument struct {
	Version   string         `json:"version"`
	Variables []variableJSON `json:"variables"`
}

type variableJSON struct {
	Name     string  `json:"name"`
	Value    *string `json:"value"` // nil for one to unset
	Optional bool    `json:"optional"`
	Why      string  `json:"why"`
}

func newAdviceDocument(advice []doctor.Advice) adviceDocument {
	d := adviceDocument{Version: version()}
	for _, a := range advice {
		d.Variables = append(d.Variables, variableJSON{a.Name, report.OrNull(a.Value), a.Optional, a.Why})
	}
	return d
}

func newDoctorEnvCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "env",
		Short: "Print the NCCL and UCX variables that suit this machine",
		Long: `Print the NCCL and UCX variables that suit this machine's devices, as shell commands,
each with its reason. Variables that are set to harmful values are unset.

Of unlike ports it takes the kind that is fastest in total, and names the rest. Run it
on a compute node, in the job's container if it has one.`,
		Example: `  verbena doctor env
  eval "$(verbena doctor env)"
  srun -N1 verbena doctor env > nccl.sh`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := cmd.Flags().Bool("json", false, "print the variables as JSON")
	var root string
	cmd.Flags().Var((*pathFlag)(&root), "root", "advise for the files below `DIR`, or an archive from 'doctor --save'")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		diagnosis, err := examineMachine(cmd.Context(), root)
		if err != nil {
			return err
		}
		advice, err := diagnosis.Advise()
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), newAdviceDocument(advice))
		}
		_, err = io.WriteString(cmd.OutOrStdout(), doctor.Script(advice))
		return err
	}
	return cmd
}

func newDoctorClusterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Find a Kubernetes cluster's nodes and pods that lack RDMA",
		Long: `Find the nodes that advertise no RDMA, the pods that are pending for want of it, and
the GPU jobs that run without it.

It runs 'kubectl get' for nodes and for pods, with your kubeconfig, and changes nothing.`,
		Example: `  verbena doctor cluster
  verbena doctor cluster --context prod -n training --json`,
		Args:              noArguments,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var cluster kube.Cluster
	timeout := seconds(2 * time.Minute)
	flags := cmd.Flags()
	asJSON := flags.Bool("json", false, "print the findings as JSON")
	ignored := addIgnoreFlag(cmd)
	flags.StringVar(&cluster.Context, "context", "", "use the kubeconfig's context `NAME`")
	flags.StringVarP(&cluster.Namespace, "namespace", "n", "", "check only the pods in `NAMESPACE`")
	flags.Var(&timeout, "timeout", "give up on a list after this long")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if cluster.Timeout = time.Duration(timeout); cluster.Timeout <= 0 {
			return usageErrorf("--timeout must be more than 0")
		}
		findings, err := cluster.Diagnose(cmd.Context())
		if err != nil {
			return err
		}
		return printFindings(cmd.OutOrStdout(), ignored.apply(findings), *asJSON)
	}
	return cmd
}

func newDoctorJobCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "job FILE...",
		Short: "Check a GPU job's manifest or script, or explain its NCCL log",
		Long: `Find what keeps a job on a GPU cluster off RDMA, and say in which file and line.

It reads NCCL logs of any version and launcher, Kubernetes manifests and node lists
in YAML or JSON, and job scripts, which it never runs. A file is known by what is
in it, and - is standard input. All the files are taken as one job, so give the logs
of all its ranks together. NCCL logs enough only with NCCL_DEBUG=INFO.

FAIL means that a job that spans nodes dies or does not use RDMA, even if it finishes
over TCP. The exit status is then 1, as it is for a file that cannot be checked.`,
		Example: `  verbena doctor job train.sbatch
  verbena doctor job slurm-4711.out
  verbena doctor job job.yaml --ignore rdma-not-requested
  verbena doctor job logs/rank*.log --json
  kubectl logs -l job-name=train --prefix --tail=-1 | verbena doctor job -
  helm template ./chart | verbena doctor job -`,
	}
	asJSON := cmd.Flags().Bool("json", false, "print the findings as JSON")
	ignored := addIgnoreFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, files []string) error {
		if len(files) == 0 || slices.Contains(files, "") {
			return usageErrorf("name a log, a manifest or a script, or - for standard input")
		}
		debug.SetGCPercent(30) // the largest job's logs then fit in 100 MiB
		findings, err := job.Examine(cmd.Context(), files, cmd.InOrStdin())
		if err != nil {
			return err
		}
		return printFindings(cmd.OutOrStdout(), ignored.apply(findings), *asJSON)
	}
	return cmd
}

func newDoctorPeerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "peer HOST[:PORT]",
		Short: "Find out why RDMA does not work to another machine",
		Long: `Examine the way to a machine that runs 'verbena serve', and name what is wrong:
no route, no server, a blocked port and its direction, NAT, unequal MTUs, a path
that drops full packets, loss, stripped ECN or DSCP, and RDMA ports that do not
match. It works when RDMA does not, and ends with a real RDMA round trip. On the
soft provider it tries each wire, and says which of them auto takes.

A fault is FAIL if it stops that round trip, and the exit status is then 1. It is
WARN if it slows RDMA down, or would stop other programs.`,
		Example: `  verbena doctor peer pc2
  verbena doctor peer pc2 --wire iwarp
  verbena doctor peer gpu2 -d mlx5_0
  verbena doctor peer 192.168.1.20:9000 --json`,
		Args:              oneHost,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	asJSON := cmd.Flags().Bool("json", false, "print the findings as JSON")
	conn := addConnFlags(cmd)
	conn.key, conn.probes = addKeyFlag(cmd, "the server's key, which protects the session and not its probes"), true
	conn.timeout = seconds(peer.DefaultTimeout)
	cmd.Flag("timeout").DefValue = conn.timeout.String()

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return conn.withConfig(cmd, func(cfg verbena.Config) error {
			findings, err := peer.Diagnose(cmd.Context(), cfg, host.Live(), args[0])
			if err != nil {
				return err
			}
			return printPeerFindings(cmd.OutOrStdout(), args[0], cfg.Key != nil, finding.NewReport(findings), *asJSON)
		})
	}
	return cmd
}

type peerDocument struct {
	findingsDocument
	Encrypted bool `json:"encrypted"` // the session
}

func printPeerFindings(w io.Writer, host string, keyed bool, found finding.Report, asJSON bool) (err error) {
	if asJSON {
		err = printJSON(w, peerDocument{findingsDocument{version(), found}, keyed})
	} else {
		_, err = fmt.Fprintf(w, "examining %s: %s\n\n%s", termtext.Escape(host), report.DescribeOrders(keyed), found.Text())
	}
	return cmp.Or(err, verdictError(found))
}
