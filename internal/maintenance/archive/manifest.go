package archive

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/clock"
)

// A label says whose backup a bucket holds.
type label struct {
	// Store is a digest of the store's identity. The identity itself keys the digests of pieces, so it stays secret.
	Store string `json:"store"`
	// Recipients is a digest of those to whom the backup is encrypted, or empty if it is not.
	Recipients string `json:"recipients"`
}

func labelOf(id commitlog.StoreID, recipients []string) label {
	digest := func(b []byte) string {
		sum := sha256.Sum256(b)
		return hex.EncodeToString(sum[:digestBytes])
	}
	l := label{Store: digest(id[:])}
	if len(recipients) > 0 {
		l.Recipients = digest(fmt.Append(nil, slices.Compact(slices.Sorted(slices.Values(recipients)))))
	}
	return l
}

// check refuses a writer with another label.
func (l label) check(writer label) error {
	switch {
	case l.Store != writer.Store:
		return fmt.Errorf("%w: it is of another store", ErrOtherBackup)
	case l.Recipients == writer.Recipients:
		return nil
	case l.Recipients == "":
		return fmt.Errorf("%w: it is not encrypted", ErrOtherBackup)
	case writer.Recipients == "":
		return fmt.Errorf("%w: it is encrypted, and no recipient was given", ErrOtherBackup)
	}
	return fmt.Errorf("%w: it is encrypted to other recipients", ErrOtherBackup)
}

// A manifest describes a base.
type manifest struct {
	// Label repeats the bucket's, in case that is lost.
	Label label `json:"label"`
	// End is where the files end. That is past the base's point if the log has rolled since its last record.
	End      commitlog.Position `json:"end"`
	StoredAt commitlog.Stamp    `json:"stored_at"` // of the last record
	TakenAt  commitlog.Stamp    `json:"taken_at"`  // by the store's clock
	// Unbroken says that the writer had sent every chunk since the base before.
	Unbroken bool `json:"unbroken"`
	// LastSeen, if it had not, is where and when it last saw the log end. No write came between that end and that time.
	LastSeen   sighting           `json:"last_seen"`
	Keep       time.Duration      `json:"keep"`
	LastRepair commitlog.Position `json:"last_repair"`
	Hold       *clock.State       `json:"hold,omitempty"` // if expiry may be held
	// Ancestors are the points at which the history has left its latest timelines, the newest first.
	Ancestors []point `json:"ancestors"`
	// Starts are the stored times at which the timelines after those began, if the base follows a gap.
	Starts []commitlog.Stamp `json:"starts,omitempty"`
	// Cleaned are the times to which the files cannot go back, in order.
	Cleaned []interval `json:"cleaned"`
	Files   []file     `json:"files"`
}

// A sighting says that the log's last record ended at a point, at a time of the store's clock.
type sighting struct {
	End point           `json:"end"`
	At  commitlog.Stamp `json:"at"`
}

// An interval is the times from From up to, but without, To.
type interval struct {
	From commitlog.Stamp `json:"from"`
	To   commitlog.Stamp `json:"to"`
}

// A file is one file of the log.
type file struct {
	Name   string  `json:"name"`
	Pieces []piece `json:"pieces"`
}

func (f file) bytes() (bytes int64) {
	for _, p := range f.Pieces {
		bytes += p.Bytes
	}
	return bytes
}

func (m *manifest) pieces() iter.Seq[piece] {
	return func(yield func(piece) bool) {
		for _, f := range m.Files {
			for _, p := range f.Pieces {
				if !yield(p) {
					return
				}
			}
		}
	}
}

func (m *manifest) bytes() (bytes int64) {
	for _, f := range m.Files {
		bytes += f.bytes()
	}
	return bytes
}

// decodeManifest decodes and checks the manifest of a base. A restore makes files of the names in it.
func decodeManifest(name baseName, b []byte) (*manifest, error) {
	m := new(manifest)
	if err := json.Unmarshal(b, m); err != nil {
		return nil, err
	}
	var last commitlog.Segment
	for _, f := range m.Files {
		s, ok := commitlog.ParseSegmentName(f.Name)
		if !ok || slices.ContainsFunc(f.Pieces, func(p piece) bool { return !p.valid() }) {
			return nil, errors.New("it lists a file that is no segment")
		}
		last = s
	}
	if len(m.Files) == 0 || last.Rewritten() || m.End < name.Position ||
		int64(m.End-last.Base) != m.Files[len(m.Files)-1].bytes() {
		return nil, errors.New("its files do not reach its end")
	}
	child := name.Timeline
	for _, parent := range m.Ancestors {
		if !parent.valid() || parent.Timeline.Number >= child.Number {
			return nil, errors.New("its timelines are out of order")
		}
		child = parent.Timeline
	}
	return m, nil
}
