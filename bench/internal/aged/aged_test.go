package aged

import (
	"errors"
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/braidlog/braid/bench/internal/harness"
)

const (
	makesHandle = "it makes a handle, and touches no store"
	buildsBatch = "it changes only a batch, which Store.Write stores"
	readsValue  = "it reads only its receiver"
)

// leftOut says why a public function or method is not timed. Those that make a Filter or an AppendOption need no entry.
var leftOut = map[string]string{
	"Store.Queue": makesHandle, "Store.Topic": makesHandle, "Store.TopicPrefix": makesHandle,
	"Queue.Cursor": makesHandle, "Scope.Inbox": makesHandle,

	"Batch.Append": buildsBatch, "Batch.CommitCursor": buildsBatch, "Batch.AdvanceCursor": buildsBatch,
	"Batch.DeleteCursor": buildsBatch, "Batch.SetDedupeKey": buildsBatch, "Batch.Reset": buildsBatch,
	"Batch.MarkRead": buildsBatch, "Batch.CancelScheduled": buildsBatch, "Batch.DeleteAt": buildsBatch,
	"Batch.DeleteKey": buildsBatch, "Batch.DeleteKeyIn": buildsBatch, "Batch.DeleteQueue": buildsBatch,
	"Batch.DeleteLookupKey": buildsBatch, "Batch.DeleteLookupKeyIn": buildsBatch,

	"Batch.Len": readsValue, "Change.Token": readsValue, "Receipt.ID": readsValue, "Record.ID": readsValue,
	"Conversation.Token": readsValue, "StaleTokenError.Error": readsValue, "StaleTokenError.Unwrap": readsValue,
}

// publicCalls returns the functions and methods of package braid, but for those that make a filter or an option.
func publicCalls(t *testing.T) (names []string) {
	t.Helper()
	paths, err := filepath.Glob("../../../*.go")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range slices.DeleteFunc(paths, func(p string) bool { return strings.HasSuffix(p, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			f, ok := decl.(*ast.FuncDecl)
			if !ok || !f.Name.IsExported() {
				continue
			}
			if receiver := firstType(f.Recv); ast.IsExported(receiver) {
				names = append(names, receiver+"."+f.Name.Name)
			} else if result := firstType(f.Type.Results); f.Recv == nil && result != "Filter" && result != "AppendOption" {
				names = append(names, f.Name.Name)
			}
		}
	}
	return names
}

// firstType returns the name of the first field's type, or of what that points to, if it has one.
func firstType(fields *ast.FieldList) string {
	if fields.NumFields() == 0 {
		return ""
	}
	expr := fields.List[0].Type
	if pointer, ok := expr.(*ast.StarExpr); ok {
		expr = pointer.X
	}
	if name, ok := expr.(*ast.Ident); ok {
		return name.Name
	}
	return ""
}

func TestEveryPublicCallIsTimedOrLeftOut(t *testing.T) {
	public, timed := publicCalls(t), map[string]bool{}
	for _, c := range allCalls() {
		timed[c.method] = true
		if c.method != roundMethod && !slices.Contains(public, c.method) {
			t.Errorf("%s is timed, and is not public", c.method)
		}
	}
	for name := range leftOut {
		if timed[name] || !slices.Contains(public, name) {
			t.Errorf("%s is listed as left out, and is timed or not public", name)
		}
	}
	for _, name := range public {
		if !timed[name] && leftOut[name] == "" {
			t.Errorf("%s is neither timed nor left out with a reason", name)
		}
	}
}

func TestKeptStorePassesItsAuditUntilItLosesAMessage(t *testing.T) {
	keep := t.TempDir()
	var stores []*store
	for range 2 {
		s, err := agedStore(Orders{Seed: 1, Dir: t.TempDir(), Keep: keep}, minUnits)
		if err != nil {
			t.Fatal(err)
		}
		stores = append(stores, s)
	}
	s := stores[1]
	if !s.Start.Equal(stores[0].Start) {
		t.Error("the second run aged the store again")
	}
	if err := s.while(s.audit); err != nil {
		t.Fatal(err)
	}
	err := s.while(func() error {
		_, err := s.handle(s.Lobby).DeleteAt(ctx, s.Lobby.Live[3])
		return errors.Join(err, s.audit())
	})
	if !errors.Is(err, harness.ErrWrong) {
		t.Errorf("the audit of a store that lacks a message gave %v", err)
	}
}

func TestOnlyCallsWithoutAReasonToGrowAreJudged(t *testing.T) {
	m := measurements{
		timings: []timing{
			{call: call{method: "A"}, steady: [2]float64{7e-6, 1e-5}, first: [2]float64{1e-5, 0.02}, keeps: 0.7},
			{call: call{method: "B"}, steady: [2]float64{1e-3, 1.5}, keeps: 0.699},
			{call: call{method: "C", grows: "why"}, steady: [2]float64{1, 10}, keeps: 0.1},
		},
		footprint: []level{
			{"small", [2]float64{0.1, 0.9}, 1}, {"near", [2]float64{8, 11}, 0}, {"grown", [2]float64{8, 12}, 1},
		},
	}
	if got, want := m.judgeRates(), (Verdict{Met: 1, Measured: 2}); got != want {
		t.Errorf("the verdict on the rates is %+v, want %+v", got, want)
	}
	if got, want := m.judgeFootprint(), (Verdict{Met: 2, Measured: 3, Whole: true}); got != want {
		t.Errorf("the verdict on the footprint is %+v, want %+v", got, want)
	}
	var got []string
	for _, table := range m.tables() {
		for _, cells := range table[1:] {
			got = append(got, strings.Join(cells, "|"))
		}
	}
	want := []string{
		"`A`|7 µs|10 µs|70%|10 µs, 20 ms", "`B`|1 ms|1.5 s|**69%**|", "`C`|1 s|10 s|why",
		"small|0.1|0.9", "near|8|11", "grown|8|**12**",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the tables have %q, want %q", got, want)
	}
}
