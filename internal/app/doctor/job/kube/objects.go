// Package kube checks Kubernetes objects for what would keep a job off RDMA:
// workloads, nodes and network attachments, from files or from a cluster.
package kube

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/verbena-rdma/verbena/internal/app/doctor/code"
	"github.com/verbena-rdma/verbena/internal/app/doctor/finding"
	"github.com/verbena-rdma/verbena/internal/app/doctor/job/shell"
	"github.com/verbena-rdma/verbena/internal/app/doctor/ncclenv"
)

// Objects are judged together, so that a pod meets its nodes, networks and
// ConfigMaps in whichever files they are. The zero value is ready.
type Objects struct {
	workloads   []*workload
	machines    []machine
	attachments map[string]attachment
	configMaps  map[string]ncclenv.Settings
	containers  int // in all workloads
	budget      shell.Budget
	// found has what could be judged as it was read, and summaries what each file held.
	found, summaries finding.List
}

// An object is one that is being read.
type object struct {
	node
	file, kind, name, namespace string
}

func (o object) String() string {
	if o.namespace != "" {
		return o.kind + " " + o.namespace + "/" + o.name
	}
	return strings.TrimSpace(o.kind + " " + o.name)
}

// place is nowhere for an object from a cluster.
func place(file string, n node) finding.Place {
	if file == "" {
		return finding.Place{}
	}
	return finding.Place{File: file, Line: max(n.line, 1)}
}

// textStart is below a text's | or >, if it has one.
func textStart(file string, n node) finding.Place {
	at := place(file, n)
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 && file != "" {
		at.Line++
	}
	return at
}

var (
	// ErrNothingToCheck is for valid objects that have nothing to do with jobs.
	ErrNothingToCheck = errors.New("it has no pod template, node or network attachment")
	// ErrTemplate is for a file from which a manifest has yet to be made.
	ErrTemplate = errors.New("not a manifest")
)

// Read adds a file of YAML documents or JSON. After an error other than
// [ErrNothingToCheck], nothing of it is kept.
func (s *Objects) Read(file string, text []byte) error {
	before := *s
	s.attachments, s.configMaps = maps.Collect(maps.All(s.attachments)), maps.Collect(maps.All(s.configMaps)) // copies, and never nil
	others, err := s.addFile(file, text)
	if err != nil {
		*s = before
		return err
	}
	var held []string
	nouns := []string{"workload", "node", "other object"}
	for i, n := range []int{len(s.workloads) - len(before.workloads), len(s.machines) - len(before.machines), others} {
		if n > 0 {
			held = append(held, finding.Count(n, nouns[i]))
		}
	}
	switch {
	case held != nil:
		s.summaries.AddAt(finding.Place{File: file, Line: 1}, finding.Info, code.Checked, "the manifest", "Checked "+strings.Join(held, ", ")+".")
	// A fault, such as a missing ---, says better why nothing was found.
	case !slices.ContainsFunc(s.found[len(before.found):], func(f finding.Finding) bool { return f.Severity == finding.Fail }):
		return ErrNothingToCheck
	}
	return nil
}

func (s *Objects) addFile(file string, text []byte) (others int, err error) {
	pieces, err := cut(text)
	if err != nil {
		return 0, err
	}
	var kind string
	if match := listKind.FindSubmatch(text); match != nil && len(pieces) > 1 {
		kind = string(match[1])
	}
	aliased, searched, before := 0, false, s.kept()
	for _, p := range pieces {
		documents, err := parseTemplate(p, &aliased)
		if err != nil || !searched && hasTemplate(documents) {
			if searched, err = true, cmp.Or(templateError(text), err); err != nil {
				return 0, err
			}
		}
		for _, document := range documents {
			others += s.add(file, document, kind)
		}
		if s.kept()-before > maxObjects {
			return 0, tooMany(maxObjects, "nodes, containers and faults")
		}
	}
	return others, nil
}

func (s *Objects) kept() int { return len(s.machines) + s.containers + len(s.found) }

// add takes an object or a list of them, and returns how many were of use but neither workloads nor nodes.
func (s *Objects) add(file string, n node, kind string) (others int) {
	metadata := n.get("metadata")
	o := object{
		n, file, cmp.Or(n.get("kind").text(), kind),
		cmp.Or(metadata.get("name").text(), metadata.get("generateName").text()), metadata.get("namespace").text(),
	}
	s.checkSeparated(o)
	o.kind = s.checkKind(o)
	itemKind, isList := strings.CutSuffix(o.kind, "List")
	switch {
	case isList || n.is(yaml.SequenceNode):
		for _, item := range append(n.items(), n.get("items").items()...) {
			others += s.add(file, item, itemKind) // the API's own lists leave out their items' kind
		}
		return others
	case o.kind == "Node" || n.get("status", "allocatable").is(yaml.MappingNode):
		s.machines = append(s.machines, readMachine(o))
	case o.kind == "NetworkAttachmentDefinition" || o.kind == "MacvlanNetwork":
		s.addAttachment(o)
		return 1
	case o.kind == "ConfigMap":
		return s.addConfigMap(o)
	case o.kind != "" && o.kind != "CustomResourceDefinition":
		s.addWorkload(o)
	}
	return 0
}

func (s *Objects) addConfigMap(o object) int {
	settings, files := ncclenv.Settings{}, 0
	for name, value := range o.get("data").fields() {
		if s.checkMappedFile(o, name, value) {
			files = 1
		}
		if ncclenv.Concerns(name) && !isPlaceholder(value.text()) {
			settings[name] = ncclenv.Setting{Value: value.text(), Place: place(o.file, value)}
		}
	}
	if len(settings) == 0 {
		return files
	}
	s.configMaps[o.namespace+"/"+o.name] = settings
	return 1
}

// checkMappedFile judges an nccl.conf or a script in a ConfigMap, not knowing which pods mount it.
func (s *Objects) checkMappedFile(o object, name string, value node) (checked bool) {
	start := textStart(o.file, value)
	switch {
	case strings.HasSuffix(name, "nccl.conf"):
		settings := ncclenv.Settings{}
		settings.ReadConf(o.file, value.text())
		for _, f := range ncclenv.Check(ncclenv.Job{Settings: settings}) {
			if f.Line = start.Line + f.Line - 1; value.Style != yaml.LiteralStyle {
				f.Line = start.Line
			}
			s.found = append(s.found, f)
		}
	case strings.HasSuffix(name, ".sh") && strings.Contains(value.text(), "NCCL_"):
		script, err := s.budget.Follow(start, value.text(), nil)
		if err != nil {
			s.found.AddAt(start, finding.Unknown, code.NotChecked, o.String(), "Its "+name+" "+whyNotFollowed(err)+", so it was not checked.")
			return false
		}
		for _, command := range script.Commands {
			s.found = append(s.found, command.Check(ncclenv.Job{Span: command.Span()})...)
		}
	default:
		return false
	}
	return true
}

func whyNotFollowed(err error) string {
	if errors.Is(err, shell.ErrTooLong) {
		return "is too much to follow"
	}
	return "cannot be read as shell"
}

// Findings judges all that was read, causes first.
func (s *Objects) Findings() []finding.Finding {
	v := &verdict{Objects: s, found: append(finding.List(nil), s.found...), usedMaps: map[string]bool{}}
	v.judgeMachines()
	v.judgePending()
	for _, w := range distinct(s.workloads) {
		v.judgeWorkload(w)
	}
	v.judgeLoneConfigMaps()
	return append(v.found, s.summaries...)
}

// A verdict is the findings on the objects, as they are being made.
type verdict struct {
	*Objects
	found    finding.List
	offers   map[string]offer
	usedMaps map[string]bool
}
