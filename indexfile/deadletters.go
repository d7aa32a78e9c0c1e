package indexfile

import (
	"fmt"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/deadletter"
)

// The flags in a file's trailer.
const (
	flagLookupKeys = 1 << iota
	// flagDeadLetters says that the file lists the aliases of all its dead letters. The files of format 1
	// do not, nor does one that they have been merged into.
	flagDeadLetters
)

// addAliases lists a record under more keys, if it is a dead letter.
func (v *View) addAliases(m *memory, r *commitlog.Record) {
	aliases := deadletter.Aliases(r)
	for i := range aliases {
		v.add(m, &aliases[i])
	}
}

// ErrFormat1 calls for a rebuild as damage to a view does, although nothing is wrong.
var ErrFormat1 = fmt.Errorf("%w: the index of keys is from format 1, and does not list dead letters", view.ErrDamaged)

// CheckDeadLetters fails with ErrFormat1 if only a rebuild would let the view find every dead letter.
func (v *View) CheckDeadLetters() error {
	return v.stack.Read(func(l *layers) error {
		for _, f := range l.Files {
			if f.lacksDeadLetters {
				return ErrFormat1
			}
		}
		return nil
	})
}
