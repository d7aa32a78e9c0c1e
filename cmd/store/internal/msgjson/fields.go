package msgjson

import (
	"fmt"
	"slices"
	"strings"

	"github.com/braidlog/braid/internal/base/suggest"
)

const base64Suffix = "_base64"

// A field is a name that an object may have, and how its value is read into a T.
type field[T any] struct {
	name string
	read func(*T, value) error
}

// A schema is the fields of one kind of object, at most 64. A field whose name ends in _base64 is
// the twin of the one before it, and an object may have only one of the two.
type schema[T any] []field[T]

// given is which of a schema's fields an object has. Twins count as the first of them.
type given uint64

func (s schema[T]) has(g given, name string) bool { return g&(1<<s.index(name)) != 0 }

// index finds a field whatever the case of its name: lookup_keys, LOOKUP_KEYS and lookupKeys are
// one. It returns -1 if there is none.
func (s schema[T]) index(name string) int {
	if i := slices.IndexFunc(s, func(f field[T]) bool { return f.name == name }); i >= 0 {
		return i
	}
	name = separators.Replace(name)
	return slices.IndexFunc(s, func(f field[T]) bool { return strings.EqualFold(separators.Replace(f.name), name) })
}

var separators = strings.NewReplacer("_", "", "-", "")

// read reads every member of an object into target.
func (s schema[T]) read(object value, target *T) (g given, _ *fault) {
	var exact given
	for quoted, v := range object.members() {
		name, err := quoted.unquote()
		if err != nil {
			return 0, &fault{quoted.at, fmt.Errorf("a field's name: %w", err)}
		}
		i := s.index(string(name))
		if i < 0 {
			return 0, &fault{quoted.at, s.unknown(string(name))}
		}
		first := i
		if strings.HasSuffix(s[i].name, base64Suffix) {
			first--
		}
		switch {
		case exact&(1<<i) != 0:
			err = fmt.Errorf("field %q is given twice; keep one", s[i].name)
		case g&(1<<first) != 0:
			err = fmt.Errorf("fields %q and %q are both given; keep one", s[first].name, s[first+1].name)
		default:
			if err = s[i].read(target, v); err != nil {
				err = fmt.Errorf("field %q: %w", s[i].name, err)
			}
		}
		if err != nil {
			return 0, &fault{quoted.at, err}
		}
		exact |= 1 << i
		g |= 1 << first
	}
	return g, nil
}

func (s schema[T]) unknown(name string) error {
	var names []string
	for _, f := range s {
		names = append(names, f.name)
	}
	if hint := suggest.DidYouMean("%q", name, slices.Values(names)); hint != "" {
		return fmt.Errorf("unknown field %.80q%s", name, hint)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(unadvertised, name) })
	return fmt.Errorf("unknown field %.80q; the fields are %s", name, strings.Join(names, ", "))
}
