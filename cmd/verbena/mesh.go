package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/internal/app/mesh"
	"github.com/verbena-rdma/verbena/internal/app/mesh/agent"
	"github.com/verbena-rdma/verbena/internal/app/mesh/manifest"
	"github.com/verbena-rdma/verbena/internal/app/mesh/muster"
	"github.com/verbena-rdma/verbena/internal/app/report"
	"github.com/verbena-rdma/verbena/internal/app/termtext"
	"github.com/verbena-rdma/verbena/internal/host"
)

// meshRows is the most nodes of one rail that are printed.
const meshRows = 32

type meshFlags struct {
	muster.Options
	given muster.Given
	hosts []string
	json  bool
	html  pageFile
}

func newMeshCommand() *cobra.Command {
	cmd, _ := meshCommand()
	cmd.AddCommand(newMeshManifestCommand())
	return cmd
}

func meshCommand() (*cobra.Command, *meshFlags) {
	cmd := &cobra.Command{
		Use:   "mesh",
		Short: "Measure all pairs of a cluster's nodes, and name the bad node or link",
		Long: `Measure bandwidth and latency between all pairs of nodes, in both directions and
on every active port, in rounds of disjoint pairs. Whatever looks bad is measured
again alone before it is named. The exit status is 1 if a finding is a failure.

Start one process on each node, with srun or as a Kubernetes indexed Job, and rank
0 prints the result. Or with --hosts name nodes where 'verbena serve' runs, with a
key or a token.`,
		Example: `  srun -N 16 verbena mesh --html mesh.html
  verbena mesh --hosts pc1,pc2,gpu[01-16] --token "$(cat token)"
  verbena mesh --hosts pc1,pc2 --key-file lab.key
  verbena mesh --rank 3 --nodes 8 --coordinator gpu01
  verbena mesh manifest --nodes 16 --image registry.example.com/verbena | kubectl create -f -`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	f := &meshFlags{Options: muster.Options{Timeout: 5 * time.Second, Wait: time.Minute}}
	f.Duration = mesh.DefaultDuration
	flags := cmd.Flags()
	flags.StringArrayVar(&f.hosts, "hosts", nil, "measure the running servers in this `LIST` of HOST[:PORT]; ranges such as gpu[01-16] work")
	token := addTokenFlag(cmd, "the `SECRET` that all nodes share")
	key := addKeyFlag(cmd, "the key that all nodes share, which protects the orders and not the probes")
	flags.StringVar(&f.given.Coordinator, "coordinator", "", "meet at `HOST[:PORT]`, where rank 0 runs; a second one, after a comma, is rank 1")
	flags.IntVar(&f.given.Rank, "rank", 0, "be rank `N`, counting from 0 (default: from the scheduler)")
	flags.IntVar(&f.given.Size, "nodes", 0, "expect `N` ranks (default: from the scheduler)")
	flags.Var((*seconds)(&f.Wait), "wait", "wait this long for all ranks to arrive")
	flags.IntVar(&f.Sample, "sample", 0, "give each node `K` partners at random, in K rounds (default: all)")
	flags.BoolVar(&f.Incast, "incast", false, "also have up to 16 nodes write to each node at once")
	flags.VarP((*seconds)(&f.Duration), "duration", "D", "write for this long on each path")
	flags.Var((*percentFlag)(&f.Threshold), "threshold", "a path is slow below this `PERCENT` of a healthy one (default: 70; 50 for soft and rxe)")
	flags.Float64Var(&f.MinGbps, "min-gbps", 0, "a path is also slow below `GBPS` Gb/s")
	addChoiceFlag(cmd, &f.Provider, "provider", "auto takes a node's RDMA devices if it has any; verbs fails a node that has none",
		verbena.ProviderAuto, verbena.ProviderSoft, verbena.ProviderVerbs)
	addChoiceFlag(cmd, &f.Wire, "wire", "the soft provider's; auto is what programs get, but direct with --incast",
		verbena.WireAuto, verbena.WireIWARP, verbena.WireRoCE, verbena.WireDirect)
	flags.StringSliceVarP(&f.Devices, "device", "d", nil, "measure only these ports, each `DEV[:PORT]`")
	flags.Var((*seconds)(&f.Timeout), "timeout", "give up on a node or a path that is silent for this long")
	flags.BoolVar(&f.json, "json", false, "print the results as JSON, with every path")
	flags.Var(&f.html, "html", "also write a self-contained page with heat maps")

	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if f.Token, err = token(); err != nil {
			return err
		}
		if f.Key, err = key.read(); err != nil {
			return err
		}
		if err := f.check(cmd); err != nil {
			return err
		}
		f.Seed = rand.Uint64()
		f.Progress = func(line string) { cmd.PrintErrln(termtext.Escape(line)) }
		result, err := f.run(cmd)
		if result == nil {
			return err
		}
		return cmp.Or(f.print(cmd.OutOrStdout(), result), f.html.write(result.Page), err, verdictError(result.Report()))
	}
	return cmd, f
}

func (f *meshFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	switch err := f.Check(); {
	case err != nil:
		return usageError{err}
	case given("sample") && f.Sample < 1:
		return usageErrorf("--sample must be more than 0")
	case f.Timeout < agent.MinTimeout || f.Timeout > agent.MaxTimeout:
		return usageErrorf("--timeout must be from %v to %v", agent.MinTimeout, agent.MaxTimeout)
	case f.Wait <= 0 || f.Wait > 24*time.Hour:
		return usageErrorf("--wait must be more than 0, and at most a day")
	case f.given.Rank < 0 || f.given.Size < 0:
		return usageErrorf("--rank and --nodes cannot be negative")
	case given("hosts") && (given("rank") || given("nodes") || given("coordinator") || given("wait")):
		return usageErrorf("--hosts names running servers, so --rank, --nodes, --coordinator and --wait do not apply")
	}
	if !given("rank") {
		f.given.Rank = -1
	}
	if !given("nodes") {
		f.given.Size = -1
	}
	return nil
}

func (f *meshFlags) run(cmd *cobra.Command) (*mesh.Result, error) {
	if f.hosts != nil {
		switch hosts, err := muster.ParseHosts(strings.Join(f.hosts, "\n")); {
		case err != nil:
			return nil, usageErrorf("--hosts: %w", err)
		case len(hosts) < 2:
			return nil, usageErrorf("--hosts must name at least two; for one, use 'verbena bench HOST'")
		case f.Token == "" && f.Key == nil:
			return nil, usageErrorf("--hosts needs the --token that the servers were started with, or VERBENA_TOKEN, or their --key-file")
		default:
			return muster.Servers(cmd.Context(), hosts, f.Options)
		}
	}
	hostname, _ := os.Hostname() // without one, a node goes by its rank
	place, err := muster.Locate(f.given, os.Getenv, hostname)
	if err != nil {
		return nil, usageError{err}
	}
	cfg := verbena.Config{Warn: func(message string) { warn(cmd, message) }}
	return muster.Ranks(cmd.Context(), place, &agent.Agent{Config: cfg, Machine: host.Live()}, f.Options)
}

func (f *meshFlags) print(w io.Writer, result *mesh.Result) error {
	if f.json {
		return printJSON(w, result.Document(version()))
	}
	fmt.Fprintf(w, "%s; %s\n", result.Headline(), report.DescribeOrders(result.Protected()))
	for _, rail := range result.Rails {
		result.Section(rail, meshRows).Print(w)
	}
	_, err := fmt.Fprint(w, "\n", result.Report().Text())
	return err
}

func newMeshManifestCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "manifest [-- MESH FLAGS]",
		Short: "Print a Kubernetes Job or an sbatch script that runs a mesh",
		Long: `Print a job that runs 'verbena mesh' once on each node: with --image a Kubernetes
indexed Job and its Service, and otherwise an sbatch script. Flags after -- are
passed on to mesh. Build the image from the Dockerfile in Verbena's repository.

With --nccl-tests it prints the matching job of NCCL's all_reduce_perf instead, for
the same nodes and RDMA resources. On Kubernetes that is an MPIJob, and --image is
then one with nccl-tests, Open MPI and sshd.`,
		Example: `  verbena mesh manifest --nodes 16 | sbatch
  verbena mesh manifest --nodes 16 --image registry.example.com/verbena | kubectl create -f -
  verbena mesh manifest --nodes 64 --image IMAGE --rails 8 -- --sample 8 --incast
  verbena mesh manifest --nodes 16 --image NCCL_IMAGE --nccl-tests --gpus 8`,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	var job manifest.Job
	flags := cmd.Flags()
	flags.IntVar(&job.Nodes, "nodes", 2, "run on `N` nodes")
	flags.StringVar(&job.Name, "name", "", "the job's `NAME` (default: verbena-mesh, or nccl-tests)")
	flags.StringVar(&job.Image, "image", "", "print a job for Kubernetes, with the container `IMAGE`")
	flags.StringVarP(&job.Namespace, "namespace", "n", "", "Kubernetes: the `NAMESPACE` (default: kubectl's)")
	flags.StringVar(&job.Resource, "resource", "", "Kubernetes: the RDMA resource's `NAME`, or none (default: rdma/ib; with --rails, rdma/fabric)")
	flags.IntVar(&job.Rails, "rails", 0, "Kubernetes: ask for `N` resources, rdma/fabric0 and up, each with its Multus attachment")
	flags.StringVar(&job.Network, "network", "", "Kubernetes: the attachment's `NAME`, to which --rails adds numbers (default: none; with --rails, roce-net-fabric)")
	flags.BoolVar(&job.Attachments, "attachments", false, "Kubernetes: also define the attachments of --rails, which move a node's fabric0 and up into the pod")
	flags.StringToStringVar(&job.NodeSelector, "node-selector", nil, "Kubernetes: run only on nodes with these `LABEL=VALUE`s")
	flags.Lookup("node-selector").DefValue = "" // or help would print []
	flags.StringVar(&job.Partition, "partition", "", "Slurm: the `PARTITION`")
	flags.BoolVar(&job.NCCL, "nccl-tests", false, "print the matching job of nccl-tests instead")
	flags.StringVar(&job.Program, "nccl-program", "", "the `PATH` of all_reduce_perf, if it is not on the search path")
	flags.IntVar(&job.GPUs, "gpus", 0, "ask for `N` GPUs on each node (default: none, or 8 for nccl-tests)")

	key := addKeyFlag(cmd, "protect the orders with this key: Kubernetes gets it as a Secret, which is printed,\nand Slurm's nodes read it at the same path")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
			return usageErrorf("unexpected %q; flags for mesh go after --", args[0])
		}
		opts, err := checkMeshArgs(args)
		if err != nil {
			return usageErrorf("after --: %w", err)
		}
		if job.Args = args; opts.SoftWire() { // or the job's own --provider verbs would contradict it
			job.Args = append(job.Args, "--provider", "soft")
		}
		if job.Key, err = key.read(); err != nil {
			return err
		}
		if job.KeyFile, err = filepath.Abs(key.path); err != nil {
			return err
		}
		text, err := job.Text()
		if err != nil {
			return usageError{err}
		}
		_, err = cmd.OutOrStdout().Write(text)
		return err
	}
	return cmd
}

// checkMeshArgs checks the arguments now, rather than after the job has been scheduled.
func checkMeshArgs(args []string) (mesh.Options, error) {
	cmd, f := meshCommand()
	cmd.Flags().VisitAll(readAsDecimal)
	err := cmd.Flags().ParseAll(args, func(flag *pflag.Flag, value string) error {
		if flag.Name == "html" { // its folder is on another machine
			return nil
		}
		return cmd.Flags().Set(flag.Name, value)
	})
	if err != nil {
		return mesh.Options{}, err
	}
	if rest := cmd.Flags().Args(); len(rest) > 0 {
		return mesh.Options{}, fmt.Errorf("%q is no flag of mesh", rest[0])
	}
	if cmd.Flags().Changed("key-file") {
		return mesh.Options{}, errors.New("give --key-file before the --")
	}
	for _, name := range []string{"hosts", "rank", "nodes", "coordinator", "token"} {
		if cmd.Flags().Changed(name) {
			return mesh.Options{}, fmt.Errorf("the job sees to --%s itself", name)
		}
	}
	return f.Options.Options, f.check(cmd)
}
