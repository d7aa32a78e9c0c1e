package braid_test

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestCodeInTheMessagingPageIsThatOfTheExamples(t *testing.T) {
	indent := regexp.MustCompile(`(?m)^\t+|\r`)
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return indent.ReplaceAllString(string(text), "")
	}
	examples := read("example_test.go")
	blocks := regexp.MustCompile("(?s)```go(\n.*?\n)```").FindAllStringSubmatch(read("docs/messaging.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no Go blocks")
	}
	for _, block := range blocks {
		if !strings.Contains(examples, block[1]) {
			t.Errorf("this block is in no example:%s", block[1])
		}
	}
}

// publicExamples returns the examples of all packages that other modules can see, by the paths of their files.
func publicExamples(t *testing.T) map[string][]*doc.Example {
	examples := make(map[string][]*doc.Example)
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.Name() == "internal", entry.Name() == "testdata", entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case !strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return err
		}
		examples[path] = doc.Examples(file)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return examples
}

// TestEachExampleIsAWholeProgram relies on go/doc, which makes a program of an example only if the example's own file
// declares all that it uses.
func TestEachExampleIsAWholeProgram(t *testing.T) {
	checked := 0
	for path, examples := range publicExamples(t) {
		for _, example := range examples {
			checked++
			if example.Play == nil {
				t.Errorf("%s: Example%s uses a name from another file", path, example.Name)
				continue
			}
			// The program's Imports field is not always set, so the imports are found among its declarations.
			ast.Inspect(example.Play, func(node ast.Node) bool {
				if spec, ok := node.(*ast.ImportSpec); ok && strings.Contains(spec.Path.Value, "/internal/") {
					t.Errorf("%s: Example%s imports %s", path, example.Name, spec.Path.Value)
				}
				return true
			})
		}
	}
	if checked == 0 {
		t.Fatal("no example was found")
	}
}
