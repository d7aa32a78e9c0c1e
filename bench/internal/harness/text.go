package harness

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"go/build"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxLines bounds the memory of a text. It is far more than the messages of the busiest conversation.
const maxLines = 120_000

// A Text is the lines from which the messages' bodies come.
type Text struct {
	bytes []byte
	ends  []uint32
}

func (t *Text) add(line []byte) {
	t.bytes = append(t.bytes, line...)
	t.ends = append(t.ends, uint32(len(t.bytes)))
}

// Line returns the line with a number, counting round.
func (t *Text) Line(n uint64) []byte {
	i := n % uint64(len(t.ends))
	if i == 0 {
		return t.bytes[:t.ends[0]]
	}
	return t.bytes[t.ends[i-1]:t.ends[i]]
}

// ReadText reads up to so many lines, and with quoted turns each into a JSON string. The file has gzipped JSON objects
// with the field "text". Without a path, the lines are the comments in the source of Go's standard library.
func ReadText(path string, lines int, quoted bool) (*Text, error) {
	t := new(Text)
	add := func(line string) (more bool) {
		b := []byte(line)
		if quoted {
			b, _ = json.Marshal(line) // Any string can be marshalled.
		}
		t.add(b)
		return len(t.ends) < min(lines, maxLines)
	}
	read := readChatLog
	if path == "" {
		path = filepath.Join(build.Default.GOROOT, "src")
		read = readComments
	}
	if err := read(path, add); err != nil {
		return nil, fmt.Errorf("read the text in %s: %w", path, err)
	}
	if len(t.ends) == 0 {
		return nil, fmt.Errorf("%s has no text", path)
	}
	t.bytes = bytes.Clone(t.bytes) // without the room that append has left
	return t, nil
}

func readChatLog(path string, add func(string) (more bool)) error {
	zipped, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(zipped))
	if err != nil {
		return err
	}
	decoder := json.NewDecoder(unzipped)
	for {
		var line struct{ Text string }
		err := decoder.Decode(&line)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if line.Text != "" && !add(line.Text) {
			return nil
		}
	}
}

// readComments takes each distinct line once, since every file starts with the same notice.
func readComments(dir string, add func(string) (more bool)) error {
	seen := map[string]bool{}
	return filepath.WalkDir(dir+string(filepath.Separator), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		source, err := os.ReadFile(path)
		if err != nil {
			return nil //nolint:nilerr // Some directories of test data have names like those of files.
		}
		for line := range bytes.Lines(source) {
			comment, found := bytes.CutPrefix(bytes.TrimSpace(line), []byte("// "))
			if !found || seen[string(comment)] {
				continue
			}
			seen[string(comment)] = true
			if !add(string(comment)) {
				return fs.SkipAll
			}
		}
		return nil
	})
}
