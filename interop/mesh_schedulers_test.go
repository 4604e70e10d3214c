//go:build interop && unix

package interop

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/verbena-rdma/verbena/internal/testlab"
)

func TestMeshUnderSlurm(t *testing.T) {
	slurm := lab.Slurm(t, 3)
	for _, node := range slurm.Nodes {
		node.Throttle(t, meshHealthyMbps)
	}
	path := "PATH=" + filepath.Dir(lab.Build(t, "./cmd/verbena")) + ":/usr/bin:/bin"
	run := func(script string) testlab.Result {
		return slurm.Head.Run(t, slurm.Configure(testlab.Shell(script)).WithEnv(path).WithTimeout(time.Minute))
	}
	// Each node's second task stands by.
	d := wantMesh(t, run("srun -N 3 --ntasks-per-node 2 verbena mesh --json -D 20ms"))
	if !slices.Equal(d.Nodes, []string{"gpu1", "gpu2", "gpu3"}) || len(d.Rails[0].Paths) != 6 {
		t.Errorf("got %+v", d)
	}

	// The printed script, with rank 0 as the slow node.
	slurm.Nodes[0].Throttle(t, meshSlowMbps)
	result := run(fmt.Sprintf(`cd %s
		job=$(verbena mesh manifest --nodes 3 --partition all -- --provider soft --json -D 20ms | sbatch --parsable -o out -e err)
		while [ "$(squeue -h -t pending,running)" ]; do sleep 0.1; done # sbatch --wait polls too rarely
		cat out; cat err >&2
		exit $(scontrol show job $job | sed -n 's/.* ExitCode=\([0-9]*\):.*/\1/p')`, lab.TempDir(t)))
	wantMesh(t, result, "node-slow gpu1")
}

// meshKinds are the fields of the two custom resources, as their projects define them.
// Unknown ones are refused. A pod template's own are checked by making a pod of it.
const meshKinds = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: network-attachment-definitions.k8s.cni.cncf.io}
spec:
  group: k8s.cni.cncf.io
  scope: Namespaced
  names: {kind: NetworkAttachmentDefinition, plural: network-attachment-definitions}
  versions:
  - name: v1
    served: true
    storage: true
    schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {config: {type: string}}}}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: mpijobs.kubeflow.org}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: MPIJob, plural: mpijobs}
  versions:
  - name: v2beta1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            required: [mpiReplicaSpecs]
            properties:
              slotsPerWorker: {type: integer}
              launcherCreationPolicy: {type: string, enum: [AtStartup, WaitForWorkersReady]}
              runPolicy: {type: object, properties: {cleanPodPolicy: {type: string, enum: [All, Running, None]}}}
              mpiReplicaSpecs:
                type: object
                additionalProperties:
                  type: object
                  properties:
                    replicas: {type: integer}
                    template: {type: object, x-kubernetes-preserve-unknown-fields: true}
`

// meshPods returns a pod for each pod template in a manifest, as no controller runs.
func meshPods(t *testing.T, manifest string) (pods string) {
	t.Helper()
	type template struct{ Metadata, Spec map[string]any }
	for document := range strings.SplitSeq(manifest, "---\n") {
		var object struct {
			Metadata struct{ Name, Namespace string }
			Spec     struct {
				Template        *template
				MPIReplicaSpecs map[string]struct{ Template *template }
			}
		}
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			t.Fatal(err)
		}
		replicas := object.Spec.MPIReplicaSpecs
		for i, made := range []*template{object.Spec.Template, replicas["Launcher"].Template, replicas["Worker"].Template} {
			if made == nil {
				continue
			}
			metadata := map[string]any{"name": fmt.Sprint(object.Metadata.Name, "-", i), "namespace": object.Metadata.Namespace}
			maps.Copy(metadata, made.Metadata)
			text, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": made.Spec})
			if err != nil {
				t.Fatal(err)
			}
			pods += "---\n" + string(text)
		}
	}
	return pods
}

func TestKubernetesAcceptsEveryMeshManifest(t *testing.T) {
	c := lab.Kubernetes(t)
	c.Create(t, meshKinds)
	c.Host.MustRun(t, c.Configure(testlab.Shell("until kubectl get mpijobs,network-attachment-definitions; do sleep 0.1; done")))
	var all string
	for i, flags := range []string{
		"--nodes 16",
		"--nodes 1024 --rails 8 --gpus 8 --namespace kube-public --node-selector pool=h100 -- --sample 8 --incast",
		"--nodes 16384 --name " + strings.Repeat("n", 50),
		"--rails 16 --attachments",
		"--resource nvidia.com/sriov_ib --network infra/ib",
		"--resource none --key-file " + newKey(t, c.Host),
		"--nccl-tests --nodes 8",
		"--nccl-tests --rails 2 --attachments --network rail --gpus 4 --nccl-program /opt/nccl/all_reduce_perf",
	} {
		args := append([]string{"mesh", "manifest", "--image", "registry.example.com/verbena:1", "--name", fmt.Sprint("job", i)}, strings.Fields(flags)...)
		manifest := c.Host.MustRun(t, automatic(t, args...))
		all += "---\n" + manifest + meshPods(t, manifest)
	}
	created := c.Host.Run(t, c.Kubectl("create", "--validate=strict", "--warnings-as-errors", "-f", "-").WithStdin(all))
	if created.ExitCode != 0 || strings.Count(created.Stdout, " created\n") != 6*3+2*3+16+2+1 {
		t.Fatal(created)
	}

	// The token is a label that the server itself puts on the template.
	get := func(path string) string {
		return c.Host.MustRun(t, c.Kubectl("get", "job", "job0", "-o", "jsonpath={"+path+"}"))
	}
	field := get(".spec.template.spec.containers[0].env[1].valueFrom.fieldRef.fieldPath")
	label := strings.ReplaceAll(strings.Split(field, "'")[1], ".", `\.`)
	if token, uid := get(".spec.template.metadata.labels."+label), get(".metadata.uid"); token != uid || uid == "" {
		t.Errorf("the token is %s, which is %q, and the UID is %q", field, token, uid)
	}
}
