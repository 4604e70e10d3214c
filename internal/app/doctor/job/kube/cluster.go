package kube

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

// A Cluster is reached through the user's kubectl, which is only ever asked to get.
type Cluster struct {
	// Context is one of the kubeconfig's. Namespace limits the pods. Either may be empty.
	Context, Namespace string
	// Timeout is for each list.
	Timeout time.Duration
}

// Diagnose checks the nodes and the pods. A user who may list only one of them gets that part.
func (c Cluster) Diagnose(ctx context.Context) ([]finding.Finding, error) {
	if _, err := exec.LookPath("kubectl"); err != nil {
		return nil, errors.New("kubectl is not on PATH; install it, or give saved lists to 'verbena doctor job'")
	}
	objects := Objects{attachments: map[string]attachment{}, configMaps: map[string]ncclenv.Settings{}}
	var unread finding.List
	nodes, nodesErr := c.list(ctx, &objects, "nodes")
	if nodesErr != nil && !isForbidden(nodesErr) {
		return nil, nodesErr
	}
	scope, where := "--all-namespaces", "in all namespaces"
	if c.Namespace != "" {
		scope, where = "--namespace="+c.Namespace, "in namespace "+c.Namespace
	}
	const unfinished = "--field-selector=status.phase!=Succeeded,status.phase!=Failed"
	pods, podsErr := c.list(ctx, &objects, "pods", unfinished, scope)
	if isForbidden(podsErr) && c.Namespace == "" {
		where = "in the current namespace, as you may not list the others"
		pods, podsErr = c.list(ctx, &objects, "pods", unfinished)
	}
	switch {
	case podsErr != nil && (nodesErr != nil || !isForbidden(podsErr)):
		return nil, podsErr
	case podsErr != nil:
		where = "that you may list"
		unread.Add(finding.Unknown, code.PodPending, "pods", fmt.Sprintf("Could not %v.", podsErr), "Name a namespace of yours with --namespace.")
	case nodesErr != nil:
		unread.Add(finding.Unknown, code.NodeNoRDMA, "nodes", fmt.Sprintf("Could not %v.", nodesErr))
	case nodes == 0:
		unread.Add(finding.Fail, code.NodeNoRDMA, "nodes", "The cluster has no nodes.", "Check that this is the right one:", "$ kubectl config current-context")
	}
	unread.Add(finding.Info, code.Checked, "the cluster", fmt.Sprintf("Checked %s, and %s %s.", finding.Count(nodes, "node"), finding.Count(pods, "pod"), where))
	found := objects.Findings()
	for i := range found {
		found[i].Place = finding.Place{}
	}
	return finding.MergeAlike(slices.Concat(found, unread)), nil
}

func isForbidden(err error) bool { return err != nil && strings.Contains(err.Error(), "(Forbidden)") }

func (c Cluster) list(ctx context.Context, into *Objects, what string, options ...string) (count int, err error) {
	limited, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	args := append([]string{"get", what, "--output=json"}, options...)
	if c.Context != "" {
		args = append(args, "--context="+c.Context)
	}
	cmd := exec.CommandContext(limited, "kubectl", args...)
	cmd.WaitDelay = time.Second // a credential plugin may keep the pipes open
	var stderr bytes.Buffer
	output, pipe := io.Pipe()
	cmd.Stdout, cmd.Stderr = pipe, &stderr
	ended := make(chan error)
	go func() {
		err := cmd.Run()
		pipe.Close()
		ended <- err
	}()
	count, readErr := into.readList(output)
	_, _ = io.Copy(io.Discard, output)
	switch err := <-ended; {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case err != nil && limited.Err() != nil:
		return 0, fmt.Errorf("list the %s: kubectl took more than %v; check its connection, or raise --timeout", what, c.Timeout)
	case err != nil:
		lines := strings.Split(strings.TrimSpace(err.Error()+"\n"+stderr.String()), "\n")
		return 0, fmt.Errorf("list the %s: kubectl said: %s", what, lines[len(lines)-1])
	case readErr != nil:
		return 0, fmt.Errorf("list the %s: kubectl's output is not a JSON list: %w", what, readErr)
	}
	return count, nil
}

// readList takes a list's items one at a time, as a large cluster's fill gigabytes.
func (s *Objects) readList(r io.Reader) (count int, err error) {
	decoder := json.NewDecoder(r)
	err = eachItem(decoder, func() error {
		var item any
		if err := decoder.Decode(&item); err != nil {
			return err
		}
		count++
		s.add("", node{Node: fromJSON(item)}, "")
		return nil
	})
	return count, err
}

// fromJSON builds the tree that parsing would, without lines and several times faster.
func fromJSON(value any) *yaml.Node {
	switch value := value.(type) {
	case map[string]any:
		n := &yaml.Node{Kind: yaml.MappingNode}
		for key, field := range value {
			n.Content = append(n.Content, fromJSON(key), fromJSON(field))
		}
		return n
	case []any:
		n := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range value {
			n.Content = append(n.Content, fromJSON(item))
		}
		return n
	case string:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value}
	case float64:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!int", Value: fmt.Sprint(int64(value))}
	case bool:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!bool", Value: fmt.Sprint(value)}
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
}
