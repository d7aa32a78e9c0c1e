package vfs_test

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"strings"
	"testing"
)

func TestOnly64BitSystemsCompile(t *testing.T) {
	const name = "only64bit.go"
	for _, arch := range strings.Fields("386 amd64 arm arm64 loong64 mips mipsle mips64 mips64le ppc64 ppc64le riscv64 s390x") {
		target := build.Context{GOOS: "linux", GOARCH: arch}
		included, err := target.MatchFile(".", name)
		must(t, err)
		if bytes := types.SizesFor("gc", arch).Sizeof(types.Typ[types.Uintptr]); included != (bytes < 8) {
			t.Errorf("%s has pointers of %d bytes; is refused: %t", arch, bytes, included)
		}
	}
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, name, nil, 0)
	must(t, err)
	_, err = new(types.Config).Check("vfs", files, []*ast.File{file}, nil)
	if err == nil || !strings.Contains(err.Error(), "needs a 64-bit system") {
		t.Errorf("the compiler says: %v", err)
	}
}
