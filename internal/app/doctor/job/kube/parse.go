package kube

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

var (
	helmAction = regexp.MustCompile(`\{\{-?\s*(\$?\.(Values|Release|Chart|Capabilities|Files)\b|(include|template|define|toYaml|tpl|range|with|if|end)\b)`)
	// Quoted text may be some other program's template, as in an Argo workflow or a Prometheus rule.
	helmValue  = regexp.MustCompile(`\{\{-?([^}]*\.(Values|Release|Chart)\.|\s*include ")`)
	bareAction = regexp.MustCompile(`(?m)^[^#'"\n]*(\{\{|\{%)`)
)

// templateError is nil unless text has an action.
func templateError(text []byte) error {
	if !bytes.Contains(text, []byte("{{")) && !bytes.Contains(text, []byte("{%")) {
		return nil
	}
	at := bareAction.FindIndex(text)
	if at == nil {
		if at = helmValue.FindIndex(text); at == nil {
			return nil
		}
	}
	line := 1 + bytes.Count(text[:at[1]], []byte("\n"))
	if helmAction.Match(text) {
		return fmt.Errorf("it is a Helm template (line %d), %w; render it first, as in 'helm template CHART | verbena doctor job -'", line, ErrTemplate)
	}
	return fmt.Errorf("it is a template (line %d), as for Helm or Jinja, %w; render it first", line, ErrTemplate)
}

// IsHelm reports whether text has an action of Helm's template language.
func IsHelm(text []byte) bool {
	return helmValue.Match(text) || helmAction.Match(text) && bytes.Contains(text, []byte("{{-"))
}

// jsonEscape finds the two that YAML lacks, a slash and a surrogate pair, and the backslashes that are neither.
var jsonEscape = regexp.MustCompile(`\\\\|\\/|(\\u[dD][89a-fA-F]..)+`)

// pasted are what copying from a page leaves in YAML, which its parser's errors do not name.
var pasted = []struct {
	pattern *regexp.Regexp
	what    string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence"},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[\w-]`), "is indented with a tab"},
	{regexp.MustCompile(`(?m)(^ *|:)\x{a0}`), "has a no-break space"},
	{regexp.MustCompile(`(?m)^\s*//`), "is a comment, which JSON does not allow"},
}

func syntaxError(text []byte, err error) error {
	for _, p := range pasted {
		if at := p.pattern.FindIndex(text); at != nil {
			return fmt.Errorf("it is not valid YAML or JSON: line %d %s", 1+bytes.Count(text[:at[1]], []byte("\n")), p.what)
		}
	}
	return fmt.Errorf("it is not valid YAML or JSON: %s", strings.TrimPrefix(err.Error(), "yaml: "))
}

var (
	// The braces of envsubst's ${NAME} would end a { } or a [ ], so private-use characters stand in while it is parsed.
	braced        = regexp.MustCompile(`\$\{([^{}\n]*)\}`)
	restoreBraces = strings.NewReplacer("\ue000", "{", "\ue001", "}")
	loneVariable  = regexp.MustCompile(`(?m)^ *\$(\w+|\{\w+\}) *$`)
)

// parseTemplate allows for a variable that stands for whole lines: keys, or else items.
func parseTemplate(p piece, aliased *int) ([]node, error) {
	documents, err := parse(p, aliased)
	for _, standIn := range []string{"$0:", ""} {
		if err != nil && loneVariable.Match(p.text) {
			documents, err = parse(piece{loneVariable.ReplaceAll(p.text, []byte(standIn)), p.linesAbove}, aliased)
		}
	}
	return documents, err
}

// parse reads a piece of a file. Aliased counts for the whole file.
func parse(p piece, aliased *int) (documents []node, err error) {
	text := p.text
	if json.Valid(text) {
		text = jsonEscape.ReplaceAllFunc(text, func(escape []byte) []byte {
			var meant string
			if json.Unmarshal([]byte(`"`+string(escape)+`"`), &meant) != nil || meant == `\` {
				return escape
			}
			return []byte(meant)
		})
	}
	decoder := yaml.NewDecoder(bytes.NewReader(braced.ReplaceAll(text, []byte("$$\ue000$1\ue001"))))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil && p.linesAbove > 0: // again, for the error to have the file's line
			return parse(piece{text: append(bytes.Repeat([]byte("\n"), p.linesAbove), text...)}, aliased)
		case err != nil:
			return nil, syntaxError(text, err)
		}
		if err := measure(&document, 0, false, aliased); err != nil {
			return nil, err
		}
		restore(&document, p.linesAbove)
		for _, top := range document.Content {
			documents = append(documents, wrap(top, top.Line))
		}
	}
}

// restore gives each value the line and the text that it has in the file.
func restore(n *yaml.Node, lines int) {
	n.Line, n.Value = n.Line+lines, restoreBraces.Replace(n.Value)
	for _, child := range n.Content {
		restore(child, lines)
	}
}

// hasTemplate finds the templates that are valid YAML, in which {{ x }} is a mapping as a key.
func hasTemplate(documents []node) (found bool) {
	for _, document := range documents {
		document.walk(nil, func(path []string, n node) bool {
			found = found || n.is(yaml.MappingNode) && len(n.Content) > 0 && n.Content[0].Kind == yaml.MappingNode ||
				strings.Contains(n.text(), "{{") && helmValue.MatchString(n.text())
			return !found && (len(path) == 0 || path[len(path)-1] != "data")
		})
	}
	return found
}
