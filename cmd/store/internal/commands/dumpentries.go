package commands

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/cmd/store/internal/timetext"
)

// An entryRow is an entry of a view's file or a checkpoint. Entries of one file differ in their
// fields, so a table names each where it stands.
type entryRow []slog.Attr

var entryLayout = output.Layout[entryRow]{
	Cells: func(row entryRow) (cells []string) {
		for _, field := range row {
			cells = append(cells, fmt.Sprintf("%s=%v", field.Key, plainValue(field.Value)))
		}
		return cells
	},
}

// MarshalJSON keeps the fields in their order.
func (row entryRow) MarshalJSON() ([]byte, error) {
	members := make([]string, len(row))
	for i, field := range row {
		value, err := json.Marshal(plainValue(field.Value))
		if err != nil {
			return nil, err
		}
		members[i] = fmt.Sprintf("%q:%s", field.Key, value)
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

func plainValue(v slog.Value) any {
	if v.Kind() == slog.KindTime {
		return timetext.Format(v.Time())
	}
	return v.Any()
}
