package compat

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/testkit/golden"
)

const module = "github.com/braidlog/braid"

// The other packages outside internal/ are parts of the engine, and open nothing without its internal types.
var promisedPackages = []string{module, module + "/admin", module + "/cluster", module + "/metrics", module + "/s3backup"}

func TestTheAPIIsThePromisedOne(t *testing.T) {
	format := `{{if ne .Name "main"}}{{.ImportPath}} {{.Export}}{{end}}`
	out, err := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", format, module+"/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		files[path] = file
	}
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(files[path]) })
	var l listing
	for path := range files {
		if !slices.Contains(promisedPackages, path) {
			continue
		}
		pkg, err := load.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if o := pkg.Scope().Lookup(name); o.Exported() {
				l.object(pkg.Name()+"."+name, o)
			}
		}
	}
	golden.Check(t, "testdata/api.txt", l)
}

// A listing has a line for each exported name, field and method.
type listing []string

func (l *listing) add(parts ...string) { *l = append(*l, strings.Join(parts, " ")) }

func (l *listing) object(name string, o types.Object) {
	switch o := o.(type) {
	case *types.Const:
		l.add(name, "const", text(o.Type()), "=", o.Val().ExactString())
	case *types.Var:
		l.add(name, "var", text(o.Type()))
	case *types.TypeName:
		l.members(name, o.Type())
	default:
		l.add(name, text(o.Type()))
	}
}

func (l *listing) members(name string, t types.Type) {
	switch u := t.Underlying().(type) {
	case *types.Struct:
		l.add(name, fmt.Sprintf("struct, comparable=%t", types.Comparable(t)))
		for f := range u.Fields() {
			if f.Exported() {
				l.add(name+"."+f.Name(), "field", text(f.Type()))
			}
		}
	default:
		l.add(name, "type", text(u))
	}
	for m := range types.NewMethodSet(types.NewPointer(t)).Methods() {
		if m.Obj().Exported() {
			receiver := "of a value"
			if types.NewMethodSet(t).Lookup(m.Obj().Pkg(), m.Obj().Name()) == nil {
				receiver = "of a pointer"
			}
			l.add(name+"."+m.Obj().Name(), text(m.Type()), receiver)
		}
	}
}

func text(t types.Type) string { return types.TypeString(unnamed(t), (*types.Package).Name) }

// unnamed leaves out the names of a function's parameters and results, which may change.
func unnamed(t types.Type) types.Type {
	s, ok := t.(*types.Signature)
	if !ok {
		return t
	}
	strip := func(tuple *types.Tuple) *types.Tuple {
		var vars []*types.Var
		for v := range tuple.Variables() {
			vars = append(vars, types.NewParam(token.NoPos, nil, "", unnamed(v.Type())))
		}
		return types.NewTuple(vars...)
	}
	return types.NewSignatureType(nil, nil, nil, strip(s.Params()), strip(s.Results()), s.Variadic())
}
