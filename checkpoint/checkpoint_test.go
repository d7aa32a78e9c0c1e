package checkpoint

import (
	"bytes"
	"encoding/hex"
	"errors"
	"hash/crc32"
	"io/fs"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/format"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

func sample(p commitlog.Position) *Checkpoint {
	return &Checkpoint{ID: commitlog.StoreID([]byte("0123456789abcdef")), Position: p, Expiry: Expiry{5, 9}, Views: []View{
		{Name: "none"},
		{Name: "two", Files: []File{{Number: 7, Bytes: 256, Salt: 0xaabbccdd}, {Number: 3, Bytes: 1 << 32, Salt: 1}}},
	}}
}

func withCRC(b []byte) []byte { return le.AppendUint32(bytes.Clone(b), crc32.Checksum(b, castagnoli)) }

// The golden bytes are what stores on disk hold. A change to them needs a new format version.
func TestGolden(t *testing.T) {
	const golden = `
		4252414944434b50 02000000                    # magic, version
		30313233343536373839616263646566             # store id
		0010000000000000                             # position
		0500000000000000 0900000000000000            # no expiry from, until
		04 6e6f6e65 00000000                         # a view with no files
		03 74776f 02000000                           # a view with two
		0700000000000000 0001000000000000 ddccbbaa   # number, bytes, salt
		0300000000000000 0000000001000000 01000000
		754d5ae4                                     # CRC`
	want := regexp.MustCompile(`#.*|\s`).ReplaceAllString(golden, "")
	b := sample(4096).encode()
	if hex.EncodeToString(b) != want {
		t.Errorf("the format has changed:\n got %x\nwant %s", b, want)
	}
	if got, err := decode("checkpoint", b); err != nil || !reflect.DeepEqual(got, sample(4096)) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryByteIsChecked(t *testing.T) {
	whole := sample(4096).encode()
	for i := range whole {
		flipped := bytes.Clone(whole)
		flipped[i] ^= 0x10
		for what, b := range map[string][]byte{"flipped": flipped, "cut": whole[:i]} {
			if _, err := decode("checkpoint", b); !errors.Is(err, errs.Damaged) {
				t.Errorf("%s at byte %d: got %v, want damage", what, i, err)
			}
		}
	}
}

func TestNewerVersionIsRefusedByName(t *testing.T) {
	b := append(le.AppendUint32([]byte(magic), format.Version+1), "any layout"...)
	_, err := decode("/store/checkpoint", withCRC(b))
	if !errors.Is(err, errs.NewerFormat) || !strings.Contains(err.Error(), "/store/checkpoint is in format version 3") {
		t.Errorf("got %v", err)
	}
}

func TestPowerCutLeavesTheOldOrTheNew(t *testing.T) {
	disk, older, newer := simfs.New(1, 16), sample(1000), sample(2000)
	if _, err := Read(disk, "/"); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("before any checkpoint: got %v", err)
	}
	if err := Write(disk, "/", older); err != nil {
		t.Fatal(err)
	}
	mustFind := func(when string, a, b *Checkpoint) {
		for range 50 {
			if got, err := Read(disk.PowerCut(), "/"); !reflect.DeepEqual(got, a) && !reflect.DeepEqual(got, b) {
				t.Fatalf("%s: got %+v, %v", when, got, err)
			}
		}
	}
	disk.Before = func(op simfs.Op) error {
		mustFind("before "+op.String(), older, newer)
		return nil
	}
	if err := Write(disk, "/", newer); err != nil {
		t.Fatal(err)
	}
	mustFind("after Write", newer, newer)
}

// FuzzDecode gives any bytes a true checksum, and demands that what decodes encodes the same.
func FuzzDecode(f *testing.F) {
	whole := sample(4096).encode()
	f.Add(whole[:len(whole)-crcBytes])
	f.Add(whole[:fixedBytes])
	f.Add(append(bytes.Clone(whole[:fixedBytes+expiryBytes]), 0, 0xff, 0xff, 0xff, 0xff)) // four billion files
	f.Add([]byte(magic))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, b := range [][]byte{data, withCRC(data)} {
			c, err := decode("checkpoint", b)
			if errors.Is(err, errs.Damaged) || errors.Is(err, errs.NewerFormat) {
				continue
			}
			if err != nil {
				t.Fatalf("untyped error: %v", err)
			}
			fields := func(b []byte) []byte { return b[len(magic)+4 : len(b)-crcBytes] }
			if !c.Outdated && !bytes.Equal(fields(c.encode()), fields(b)) || c.Position < commitlog.Origin {
				t.Fatalf("%x decodes to %+v", b, c)
			}
		}
	})
}
