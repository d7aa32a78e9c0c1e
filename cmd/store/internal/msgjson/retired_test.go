package msgjson

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"

	"github.com/braidlog/braid/internal/base/errs"
)

const (
	someKey    = `"000102030405060708090a0b0c0d0e0f"`
	someDigest = `"000102030405060708090A0B"`
)

func retiredLine(key, offsets string) string {
	return `{"kind":"retired","key":` + key + `,"next_offsets":` + offsets + `}`
}

func readExportLine(text []byte) (Entry, error) {
	return NewReader(bufio.NewReader(bytes.NewReader(text)), Defaults{Offsets: true}).Next()
}

var refusedRetired = map[string]string{
	retiredLine(`"0001"`, `{}`):                                  `field "key": "0001" is not 32 hexadecimal digits`,
	retiredLine(`null`, `{}`):                                    `field "key"`,
	retiredLine(someKey, `[]`):                                   `it must be an object, not an array`,
	retiredLine(someKey, `{"chat":1}`):                           `"chat" is not 24 hexadecimal digits`,
	retiredLine(someKey, `{`+someDigest+`:null}`):                `it must be an offset for each digest`,
	retiredLine(someKey, `{`+someDigest+`:-1}`):                  `is not a whole number`,
	retiredLine(someKey, `{`+someDigest+`:9223372036854775807}`): `is not a whole number`,
	`{"kind":"retired","next_offsets":{}}`:                       `field "key" is missing`,
}

func TestRefusalsOfRetiredQueues(t *testing.T) {
	for text, want := range refusedRetired {
		if _, err := readExportLine([]byte(text)); !errors.Is(err, errs.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\ngot  %v\nwant %s", text, err, want)
		}
	}
}

// FuzzRetired checks that a line of retired queues is refused, or survives being printed and read again.
func FuzzRetired(f *testing.F) {
	f.Add([]byte(retiredLine(someKey, `{`+someDigest+`:7, "ffffffffffffffffffffffff":"8"}`)))
	for text := range refusedRetired {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		want, err := readExportLine(text)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, errs.Invalid) {
			t.Fatalf("ended with %v", err)
		}
		if err != nil || want.State == nil || len(want.State.Retired.Next) == 0 {
			return
		}
		printed, err := json.Marshal(RetiredObjectOf(want.State.Retired))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := readExportLine(printed); err != nil || !reflect.DeepEqual(got.State, want.State) {
			t.Fatalf("%+v came back as %+v, %v", want.State, got.State, err)
		}
	})
}
