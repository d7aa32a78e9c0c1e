package textinput

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"

	"github.com/braidlog/braid/internal/base/errs"
)

const sample = "{é 消息 😀 \ufffd}\n"

func sampleInUTF16(t *testing.T, order unicode.Endianness, mark unicode.BOMPolicy) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, mark).NewEncoder().String(sample)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func zipped(t *testing.T, text string) string {
	t.Helper()
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, err := io.WriteString(w, text)
	if err = errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func forms(t *testing.T) map[string]string {
	return map[string]string{
		"plain":             sample,
		"UTF-8 with a mark": "\ufeff" + sample,
		"UTF-16LE":          sampleInUTF16(t, unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":          sampleInUTF16(t, unicode.BigEndian, unicode.UseBOM),
		"gzip":              zipped(t, sample),
		"gzip in members":   zipped(t, sample[:2]) + zipped(t, "") + zipped(t, sample[2:]),
		"gzip of UTF-16":    zipped(t, sampleInUTF16(t, unicode.LittleEndian, unicode.UseBOM)),
	}
}

func decodeAll(src io.Reader, content Content) (string, error) {
	r, err := Decode(src, content)
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(r)
	return string(text), err
}

func TestDecode(t *testing.T) {
	for name, form := range forms(t) {
		for _, src := range []io.Reader{strings.NewReader(form), iotest.OneByteReader(strings.NewReader(form))} {
			if got, err := decodeAll(src, Syntax); err != nil || got != sample {
				t.Errorf("%s: got %q, %v", name, got, err)
			}
		}
	}
}

func TestOtherBytesPassUnchanged(t *testing.T) {
	for _, text := range []string{"", "\x1f", "\xef\xbb", "a\x00b\x00", "\xff\x00\x80"} {
		if got, err := decodeAll(strings.NewReader(text), Any); err != nil || got != text {
			t.Errorf("%q became %q, %v", text, got, err)
		}
	}
}

// A stall is a pipe whose writer has nothing more to say for now.
type stall struct{ reached bool }

func (s *stall) Read([]byte) (int, error) {
	s.reached = true
	return 0, io.EOF
}

func TestALineComesThroughWithoutWaitingForMore(t *testing.T) {
	inputs := forms(t)
	inputs["an empty line"] = "\n"
	for name, form := range inputs {
		if strings.HasPrefix(name, "gzip") { // package gzip looks for another member first
			continue
		}
		content, rest := Syntax, new(stall)
		if form == "\n" {
			content = Any
		}
		r, err := Decode(io.MultiReader(strings.NewReader(form), rest), content)
		if err == nil {
			_, err = NewLines(r, 100).Next()
		}
		if err != nil || rest.reached {
			t.Errorf("%s: error %v, waited %v", name, err, rest.reached)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	whole := zipped(t, sample)
	for text, want := range map[string]string{
		"\xff\xfe\x00\x00a\x00\x00\x00":   "UTF-32",
		"\xff\xfea\x00b":                  "half of a character",
		"\xff\xfea\x00\x3d\xd8":           "half of a character",
		"\xff\xfe\x3d\xd8a\x00":           "half of a character",
		"\xfe\xff\xde\x00\x00a":           "half of a character",
		"a\x00b\x00":                      "byte 1 is zero",
		"\x00a\x00b":                      "byte 0 is zero",
		whole[:len(whole)-3]:              "cut short",
		whole[:5]:                         "cut short",
		whole[:len(whole)-8] + "01234567": "corrupt",
		whole + "not another member":      "corrupt",
	} {
		_, err := decodeAll(strings.NewReader(text), Syntax)
		if !errors.Is(err, errs.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want invalid input with %q", text, err, want)
		}
	}
}

func TestAFailingSourceIsNotBadInput(t *testing.T) {
	broken := errors.New("broken")
	for name, form := range forms(t) {
		for _, size := range []int{0, 1, len(form) - 1} {
			_, err := decodeAll(io.MultiReader(strings.NewReader(form[:size]), iotest.ErrReader(broken)), Syntax)
			if !errors.Is(err, broken) || errors.Is(err, errs.Invalid) {
				t.Errorf("%s, failing after %d bytes: got %v", name, size, err)
			}
		}
	}
}

func TestLines(t *testing.T) {
	long, broken := strings.Repeat("x", 31), errors.New("broken")
	for _, c := range []struct {
		text    string
		end     error // of the source
		want    []string
		wantErr error
	}{
		{"", io.EOF, nil, io.EOF},
		{"a\r\n\nb\rc\nd", io.EOF, []string{"a", "", "b\rc", "d"}, io.EOF},
		{long + "\r\n", io.EOF, []string{long}, io.EOF},
		{"a\n" + long + "x\n", io.EOF, []string{"a"}, errs.TooLarge},
		{"a\n" + long + long, broken, []string{"a"}, errs.TooLarge},
		{"a\nhalf", broken, []string{"a"}, broken},
	} {
		lines := NewLines(bufio.NewReaderSize(io.MultiReader(strings.NewReader(c.text), iotest.ErrReader(c.end)), 16), len(long))
		var got []string
		line, err := lines.Next()
		for ; err == nil; line, err = lines.Next() {
			got = append(got, string(line))
		}
		if !slices.Equal(got, c.want) || !errors.Is(err, c.wantErr) {
			t.Errorf("%q: got %q, %v; want %q, %v", c.text, got, err, c.want, c.wantErr)
		}
	}
}
