package manual

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

func TestGoBlocksCompile(t *testing.T) {
	blocks := 0
	for name, page := range read(t, project) {
		for _, code := range page.Code {
			if code.Language == "go" {
				blocks++
				if err := typeCheck(name, code); err != nil {
					t.Error(err)
				}
			}
		}
	}
	if blocks == 0 {
		t.Error("found no Go code")
	}
}

func TestBadGoIsFound(t *testing.T) {
	for _, c := range []struct{ given, code, want string }{
		{"", `conn, err := verbena.Dial(ctx, "pc2")` + "\nreturn err", ""},
		{"", "func quiet(c *verbena.Conn) { c.Close() }", ""},
		{"\nimport \"net/netip\"\nvar peer netip.Addr\n", "verbena.Dial(ctx, peer.String())", ""},
		{" var conn *verbena.Conn ", "conn.Close()\nconn.Shut()", `page.md:\d+:\d+: conn.Shut undefined`},
		{"", "conn.Close()", "page.md:3:1: undefined: conn"},
		{"", `verbena.Dial("pc2")`, "not enough arguments"},
		{"", "n := 1\nn := 2", "no new variables"},
		{"", "if {", "missing condition"},
		{"", "package main\nfunc main() { n := 1 }", "declared and not used"},
		{"", "package main\nfunc main() { verbena.Devices() }", "undefined: verbena"},
	} {
		page := parse("page.md", fmt.Appendf(nil, "<!-- given:%s-->\n```go\n%s\n```\n", c.given, c.code))
		err := typeCheck(page.Path, page.Code[0])
		if (err == nil) != (c.want == "") || !regexp.MustCompile(c.want).MatchString(fmt.Sprint(err)) {
			t.Errorf("%s\ngot %v, want %q", c.code, err, c.want)
		}
	}
}

const fragmentStart = `package fragment
import (
	"context"; "errors"; "fmt"; "io"; "log"; "net"; "net/http"; "os"; "time"
	"github.com/verbena-rdma/verbena"
	"github.com/verbena-rdma/verbena/bulk"
	"github.com/verbena-rdma/verbena/gpu"
	"github.com/verbena-rdma/verbena/ring"
	"github.com/verbena-rdma/verbena/stream"
)
`

var (
	wholeProgram = regexp.MustCompile(`(?m)^package \w+`)
	declarations = regexp.MustCompile(`(?m)^func (\w|\(.*\) \w+\()`)
	unused       = regexp.MustCompile(`declared and not used|imported and not used`)

	positions = token.NewFileSet()
	packages  = importer.ForCompiler(positions, "gc", openCompiled)
)

func typeCheck(page string, code Code) error {
	source := fmt.Sprintf("\n//line %s:%d:1\n%s", page, code.Line, code.Text)
	fragment := !wholeProgram.MatchString(code.Text)
	if fragment {
		if !declarations.MatchString(code.Text) {
			source = "func _() error {" + source + "return nil }"
		}
		source = fmt.Sprintf("%s//line %s:%d\n%s\nvar ctx context.Context\n%s",
			fragmentStart, page, code.Line, code.Given, source)
	}
	file, err := parser.ParseFile(positions, "", source, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	var faults []error
	config := types.Config{Importer: packages, Error: func(err error) {
		if !fragment || !unused.MatchString(err.Error()) {
			faults = append(faults, err)
		}
	}}
	_, _ = config.Check("", positions, []*ast.File{file}, nil) // Error has had them all
	return errors.Join(faults...)
}

// openCompiled has the go command compile a package as it is today.
func openCompiled(path string) (io.ReadCloser, error) {
	list := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path)
	list.Stderr = os.Stderr
	file, err := list.Output()
	if err != nil {
		return nil, err
	}
	return os.Open(strings.TrimSpace(string(file)))
}
