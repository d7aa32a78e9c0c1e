package output

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/braidlog/braid/cmd/store/internal/exit"
)

// Logger returns where a store sends its warnings.
func (con *Console) Logger() *slog.Logger { return slog.New(warnings{con: con}) }

// warnings is a slog.Handler that prints the store's warnings and errors as plain lines.
type warnings struct {
	con   *Console
	attrs string
}

func (warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (w warnings) Handle(_ context.Context, r slog.Record) error {
	r.Attrs(func(a slog.Attr) bool {
		w.attrs += phrase(a)
		return true
	})
	w.con.Warnf("%s%s", r.Message, w.attrs)
	return nil
}

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, a := range attrs {
		w.attrs += phrase(a)
	}
	return w
}

func (w warnings) WithGroup(string) slog.Handler { return w }

// phrase words an attribute, to follow a message.
func phrase(a slog.Attr) string {
	text := a.Value.Resolve().String()
	if err, ok := a.Value.Any().(error); ok {
		text = exit.Describe(err)
	}
	return fmt.Sprintf("; %s: %s", a.Key, text)
}
