package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// fields are an object, or a part of one. Kubernetes' own types would add 10 MB
// to the command; instead a test has a real API server check every field.
type fields = map[string]any

func (j Job) kubernetes() ([]byte, error) {
	switch {
	case strings.ContainsFunc(j.Image, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, fmt.Errorf("--image %q is not an image's name, such as registry.example.com/verbena:1", j.Image)
	case j.Partition != "":
		return nil, errors.New("--partition is for Slurm; choose Kubernetes' nodes with --node-selector")
	case j.Attachments && j.Rails == 0:
		return nil, errors.New("--attachments needs --rails")
	}
	if j.Rails > 0 {
		j.Resource, j.Network = cmp.Or(j.Resource, "rdma/fabric"), cmp.Or(j.Network, "roce-net-fabric")
	}
	j.Resource = cmp.Or(j.Resource, "rdma/ib")
	if err := j.checkNames(); err != nil {
		return nil, err
	}
	var objects []fields
	if j.Attachments {
		objects = j.attachments()
	}
	if j.NCCL {
		return documents(append(objects, j.mpiJob()))
	}
	if j.Key != nil {
		objects = append(objects, j.secret())
	}
	return documents(append(objects, j.service(), j.indexedJob()))
}

// A pod finds the key in this file.
const keyFolder, keyName = "/etc/verbena", "key"

func (j Job) secret() fields {
	secret := j.object("v1", "Secret", j.Name, nil)
	delete(secret, "spec")
	secret["stringData"] = fields{keyName: fmt.Sprintf("%x\n", j.Key)}
	return secret
}

func documents(objects []fields) (_ []byte, err error) {
	texts := make([][]byte, len(objects))
	for i, object := range objects {
		if texts[i], err = yaml.Marshal(object); err != nil {
			return nil, err
		}
	}
	return bytes.Join(texts, []byte("---\n")), nil
}

func (j Job) object(apiVersion, kind, name string, spec fields) fields {
	metadata := fields{"name": name, "labels": j.labels()}
	if j.Namespace != "" {
		metadata["namespace"] = j.Namespace
	}
	return fields{"apiVersion": apiVersion, "kind": kind, "metadata": metadata, "spec": spec}
}

func (j Job) labels() fields { return fields{"app.kubernetes.io/name": j.Name} }

// service gives the pods their names in DNS, from the moment that they start.
func (j Job) service() fields {
	return j.object("v1", "Service", j.Name, fields{"clusterIP": "None", "selector": j.labels(), "publishNotReadyAddresses": true})
}

func (j Job) indexedJob() fields {
	args := []string{
		"mesh", "--nodes", strconv.Itoa(j.Nodes), "--coordinator", fmt.Sprintf("%[1]s-0.%[1]s,%[1]s-1.%[1]s", j.Name),
		"--wait", "5m", // for images to be pulled
	}
	if j.Resource != noResource {
		args = append(args, "--provider", "verbs")
	}
	for _, arg := range j.Args {
		args = append(args, strings.ReplaceAll(arg, "$", "$$")) // or the kubelet would expand $(NAME)
	}
	variable := func(name, path string) fields {
		return fields{"name": name, "valueFrom": fields{"fieldRef": fields{"fieldPath": path}}}
	}
	container := fields{
		"name": "mesh", "command": []string{"verbena"}, "args": args,
		"env": []fields{
			variable("VERBENA_NODE_NAME", "spec.nodeName"),
			// Random, the same in all the job's pods, and known only to those who may read them.
			variable("VERBENA_TOKEN", "metadata.labels['batch.kubernetes.io/controller-uid']"),
		},
		"resources": j.resources(fields{"requests": fields{"cpu": "1", "memory": "256Mi"}}),
	}
	spec := fields{"restartPolicy": "Never", "subdomain": j.Name}
	if j.Key != nil {
		container["args"] = append(args, "--key-file", keyFolder+"/"+keyName)
		container["volumeMounts"] = []fields{{"name": keyName, "mountPath": keyFolder, "readOnly": true}}
		spec["volumes"] = []fields{{"name": keyName, "secret": fields{"secretName": j.Name, "defaultMode": 0o400}}}
	}
	return j.object("batch/v1", "Job", j.Name, fields{
		"completionMode": "Indexed", "completions": j.Nodes, "parallelism": j.Nodes,
		// A pod that fails is a finding: it is not run again, and the others go on.
		"backoffLimitPerIndex": 0,
		"template":             j.pod(container, spec),
	})
}

// mpiJob gives the workers no command, so that the operator runs sshd in them.
func (j Job) mpiJob() fields {
	worker := j.pod(
		fields{"name": "nccl", "resources": j.resources(fields{}), "volumeMounts": []fields{{"name": "shm", "mountPath": "/dev/shm"}}},
		fields{"volumes": []fields{{"name": "shm", "emptyDir": fields{"medium": "Memory"}}}},
	)
	// Settings reach the ranks only through mpirun: ssh drops a container's environment.
	args := []string{
		"--allow-run-as-root", "-np", strconv.Itoa(j.Nodes * j.GPUs), "-bind-to", "none",
		"-x", "PATH", "-x", "LD_LIBRARY_PATH", "-x", "NCCL_DEBUG=INFO", "-x", "NCCL_SOCKET_IFNAME=eth0",
	}
	if j.Resource != noResource {
		args = append(args, "-x", "NCCL_NET=IB") // fail, rather than fall back to TCP
	}
	launcher := fields{"spec": fields{"containers": []fields{{
		"name": "launcher", "image": j.Image, "command": []string{"mpirun"}, "args": slices.Concat(args, j.allReduce()),
	}}}}
	return j.object("kubeflow.org/v2beta1", "MPIJob", j.Name, fields{
		"slotsPerWorker": j.GPUs, "launcherCreationPolicy": "WaitForWorkersReady", "runPolicy": fields{"cleanPodPolicy": "Running"},
		"mpiReplicaSpecs": fields{
			"Launcher": fields{"replicas": 1, "template": launcher},
			"Worker":   fields{"replicas": j.Nodes, "template": worker},
		},
	})
}

func (j Job) attachments() (objects []fields) {
	for rail, name := range j.numbered(j.Network) {
		config := fmt.Sprintf(`{"cniVersion": "0.3.1", "type": "host-device", "device": "%s%d"}`, railInterface, rail)
		objects = append(objects, j.object("k8s.cni.cncf.io/v1", "NetworkAttachmentDefinition", name, fields{"config": config}))
	}
	return objects
}
