package harness

import (
	"compress/gzip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTextComesFromAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lines.jsonl.gz")
	var zipped strings.Builder
	w := gzip.NewWriter(&zipped)
	const lines = `{"from":"a","text":"say \"hi\""}` + "\n" + `{"text":""}` + "\n" + `{"text":"bye"}`
	if _, err := w.Write([]byte(lines)); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(zipped.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	for quoted, want := range map[bool]string{false: `say "hi"|bye|say "hi"`, true: `"say \"hi\""|"bye"|"say \"hi\""`} {
		text, err := ReadText(path, maxLines, quoted)
		if err != nil {
			t.Fatal(err)
		}
		if got := string(text.Line(0)) + "|" + string(text.Line(1)) + "|" + string(text.Line(2)); got != want {
			t.Errorf("the lines are %s, want %s", got, want)
		}
	}
	if _, err := ReadText(path+".missing", maxLines, false); err == nil || !strings.Contains(err.Error(), path) {
		t.Errorf("a missing file gives %v", err)
	}
}
