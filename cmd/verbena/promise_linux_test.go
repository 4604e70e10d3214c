package main

import (
	"cmp"
	"go/ast"
	"go/constant"
	"go/types"
	"reflect"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/verbena-rdma/verbena/internal/app/bench"
	"github.com/verbena-rdma/verbena/internal/app/metrics"
	"github.com/verbena-rdma/verbena/internal/promise"
	"github.com/verbena-rdma/verbena/internal/roce/congestion"
)

// documents gives the record's name for the type behind each --json, and each stored file.
var documents = map[string]string{
	"runs.Run":              "bench",
	"main.cpDocument":       "cp",
	"devices.Document":      "devices",
	"main.findingsDocument": "doctor",
	"main.peerDocument":     "doctor peer",
	"main.adviceDocument":   "doctor-env",
	"lab.Result":            "lab",
	"mesh.Document":         "mesh",
	"main.pingDocument":     "ping",
	"main.setupDocument":    "setup",

	"doctor.manifest": "stored-doctor-save",
	"setup.record":    "stored-setup-record",
}

// timelineCounters are keys of a map, which its type does not tell.
var timelineCounters = []string{
	metrics.SentBytes, metrics.ReceivedBytes, metrics.Marked, metrics.CNPsSent, metrics.CNPsHandled, metrics.CNPsIgnored,
	metrics.OutOfSequence, metrics.PausesSent, metrics.PausesReceived, bench.RateCuts, bench.RateLimit, bench.Retransmits,
}

// Codes are written where they are found, and not as constants beside their type.
func isCode(t types.Type) bool { return strings.HasSuffix(typeName(t), ".Code") }

// It reads the source, which also shows unexported types and constants. Only Linux's has them all.
func TestJSONPromise(t *testing.T) {
	const app = "../../internal/app/"
	load := &packages.Config{Mode: packages.NeedName | packages.NeedTypes | packages.NeedTypesInfo | packages.NeedSyntax}
	loaded, err := packages.Load(load, ".", app+"bench/...", app+"devices", app+"doctor/...", app+"lab", app+"mesh/...", app+"setup")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatal("cannot load the source: ", err)
	}
	var keys record
	var codes []string
	for _, p := range loaded {
		for _, name := range p.Types.Scope().Names() {
			if document := documents[p.Types.Name()+"."+name]; document != "" {
				keys.addKeys(document+" ", p.Types.Scope().Lookup(name).Type())
			}
		}
		for expr, info := range p.TypesInfo.Types {
			if call, ok := expr.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "define" { // as the doctor makes its codes
				info.Value = p.TypesInfo.Types[call.Args[0]].Value
			}
			if info.Value != nil && isCode(info.Type) && constant.StringVal(info.Value) != "" {
				_, below, _ := strings.Cut(p.PkgPath, "/app/")
				tool, _, _ := strings.Cut(below, "/")
				codes = append(codes, tool+" "+constant.StringVal(info.Value))
			}
			if call, ok := expr.(*ast.CallExpr); ok && types.ExprString(call.Fun) == "printJSON" {
				if printed := typeName(p.TypesInfo.TypeOf(call.Args[1])); documents[strings.TrimPrefix(printed, "*")] == "" {
					t.Errorf("%v prints %s; add it to documents", p.Fset.Position(call.Pos()), printed)
				}
			}
		}
	}
	for _, name := range timelineCounters {
		keys = append(keys, "bench .timeline.client.counters."+name)
	}
	for name := range new(congestion.Params).Values() { // which --cc takes too
		keys = append(keys, "lab .settings.cc."+name)
	}
	promise.Keep(t, "../../api/json.txt", keys)
	promise.Keep(t, "../../api/codes.txt", codes)
}

func typeName(t types.Type) string { return types.TypeString(t, (*types.Package).Name) }

// A record has a line for each path in a document, as jq writes it, with its JSON type.
type record []string

// addKeys follows the rules of encoding/json for a struct. The keys of the
// structs that embed it hide its own.
func (r *record) addKeys(path string, t types.Type, hidden ...string) {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	var embedded []types.Type
	fields := t.Underlying().(*types.Struct)
	for i := range fields.NumFields() {
		field := fields.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(fields.Tag(i)).Get("json"), ",")
		key := path + "." + cmp.Or(name, field.Name())
		switch {
		case name == "" && field.Embedded():
			embedded = append(embedded, field.Type())
		case name == "-" || !field.Exported() || slices.Contains(hidden, key):
		case strings.Contains(options, "omit"):
			r.addValue(key, field.Type(), " or absent")
		default:
			r.addValue(key, field.Type(), "")
		}
		hidden = append(hidden, key)
	}
	for _, inner := range embedded {
		r.addKeys(path, inner, hidden...)
	}
}

func (r *record) addValue(path string, t types.Type, alternatives string) {
	add := func(kind string) { *r = append(*r, path+" "+kind+alternatives) }
	if pointer, ok := t.Underlying().(*types.Pointer); ok {
		r.addValue(path, pointer.Elem(), cmp.Or(alternatives, " or null"))
		return
	}
	if method, _, _ := types.LookupFieldOrMethod(t, true, nil, "MarshalText"); method != nil {
		add("string")
		return
	}
	switch u := t.Underlying().(type) {
	case *types.Struct:
		add("object")
		r.addKeys(path, u)
	case *types.Map:
		add("object")
		r.addValue(path+"[]", u.Elem(), "")
	case interface{ Elem() types.Type }: // a slice or an array
		add("array")
		r.addValue(path+"[]", u.Elem(), "")
	case *types.Basic:
		add(map[types.BasicInfo]string{
			types.IsBoolean: "boolean", types.IsInteger: "integer", types.IsFloat: "number", types.IsString: "string",
		}[u.Info()&^types.IsUnsigned])
		if named, ok := t.(*types.Named); ok && u.Kind() == types.String && !isCode(t) {
			r.addWords(path, named)
		}
	default:
		add("any")
	}
}

// addWords adds the constants of a type of string, which scripts compare with.
func (r *record) addWords(path string, t *types.Named) {
	scope := t.Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		word, ok := scope.Lookup(name).(*types.Const)
		if ok && types.Identical(word.Type(), t) && constant.StringVal(word.Val()) != "auto" { // which is asked for, and never a result
			*r = append(*r, path+" = "+word.Val().ExactString())
		}
	}
}
