package kube

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// A node is a part of a YAML or JSON document, with its line. The zero value is a
// missing part, whose own parts are missing too.
type node struct {
	*yaml.Node
	// line is that of its key, if it has one.
	line int
}

func wrap(n *yaml.Node, line int) node {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	return node{n, line}
}

func (n node) is(kind yaml.Kind) bool { return n.Node != nil && n.Kind == kind }

func (n node) text() string {
	if !n.is(yaml.ScalarNode) || n.Tag == "!!null" {
		return ""
	}
	return n.Value
}

// fields gives a mapping's own, then those that it merges with <<.
func (n node) fields() iter.Seq2[string, node] {
	return func(yield func(string, node) bool) {
		if !n.is(yaml.MappingNode) {
			return
		}
		var merged []node
		for i := 0; i < len(n.Content); i += 2 {
			key, value := n.Content[i], wrap(n.Content[i+1], n.Content[i].Line)
			if key.Tag == "!!merge" {
				merged = append(append(merged, value), value.items()...)
			} else if !yield(key.Value, value) {
				return
			}
		}
		if merged == nil {
			return
		}
		seen := make(map[string]bool)
		for i := 0; i < len(n.Content); i += 2 {
			seen[n.Content[i].Value] = true
		}
		for _, other := range merged {
			for key, value := range other.fields() {
				if !seen[key] && !yield(key, value) {
					return
				}
				seen[key] = true
			}
		}
	}
}

func (n node) items() (list []node) {
	if n.is(yaml.SequenceNode) {
		for _, item := range n.Content {
			list = append(list, wrap(item, item.Line))
		}
	}
	return list
}

// get follows keys. Of a key that is given twice it takes the last, as kubectl does.
// What is missing has the line of its nearest parent.
func (n node) get(keys ...string) node {
	for _, key := range keys {
		child := node{line: n.line}
		for name, value := range n.fields() {
			if name == key {
				child = value
			}
		}
		n = child
	}
	return n
}

// walk visits n and all below it, with the keys that lead there. It goes no deeper where visit returns false.
func (n node) walk(path []string, visit func(path []string, n node) bool) {
	if !visit(path, n) {
		return
	}
	for key, value := range n.fields() {
		value.walk(append(path, key), visit)
	}
	for _, item := range n.items() {
		item.walk(path, visit)
	}
}

// decode fills a number, a bool or a list of strings. A value of the wrong type, such as
// a template's placeholder, changes nothing.
func (n node) decode(into any) {
	if n.Node != nil {
		_ = n.Decode(into)
	}
}

// isBool goes by YAML 1.1, as kubectl does, in which a bare yes or off is one.
func (n node) isBool() bool {
	return n.is(yaml.ScalarNode) && n.Style == 0 && n.Tag != "!!null" && len(n.Value) <= len("false") && n.Decode(new(bool)) == nil
}

const (
	maxNesting = 200
	// maxAliased is how many values a file's aliases may stand for.
	maxAliased = 1 << 20
)

var errAliases = fmt.Errorf("its aliases stand for more than %d values, or for themselves", maxAliased)

// measure walks a document as its aliases expand it, so that later walks are known to end soon.
func measure(n *yaml.Node, depth int, inAlias bool, aliased *int) error {
	if inAlias {
		// Long text costs as much as many values.
		if *aliased += 1 + len(n.Value)>>6; *aliased > maxAliased || depth > maxNesting {
			return errAliases
		}
	}
	if depth > maxNesting {
		return errors.New("it is nested too deeply")
	}
	if n.Kind == yaml.AliasNode {
		return measure(n.Alias, depth+1, true, aliased)
	}
	for _, child := range n.Content {
		if err := measure(child, depth+1, inAlias, aliased); err != nil {
			return err
		}
	}
	return nil
}

// count reads a number of replicas, which is 0 if it is a placeholder.
func (n node) count() int {
	value, _ := strconv.Atoi(n.text())
	return min(max(value, 0), math.MaxInt16)
}
