package replica

import (
	"context"
	"fmt"
	"log/slog"
)

// A raftPanic is how the Raft library says that it cannot go on.
type raftPanic string

// raftLogger implements raft.Logger. It demotes the library's informational messages to debug, because the node itself
// logs what an operator needs.
type raftLogger struct{ *slog.Logger }

func (l raftLogger) logf(level slog.Level, format string, args ...any) {
	if l.Enabled(context.Background(), level) {
		l.Log(context.Background(), level, "raft: "+fmt.Sprintf(format, args...))
	}
}

func (l raftLogger) Debug(...any)                        {}
func (l raftLogger) Debugf(string, ...any)               {}
func (l raftLogger) Info(args ...any)                    { l.Infof("%s", fmt.Sprint(args...)) }
func (l raftLogger) Infof(format string, args ...any)    { l.logf(slog.LevelDebug, format, args...) }
func (l raftLogger) Warning(args ...any)                 { l.Warningf("%s", fmt.Sprint(args...)) }
func (l raftLogger) Warningf(format string, args ...any) { l.logf(slog.LevelWarn, format, args...) }
func (l raftLogger) Error(args ...any)                   { l.Errorf("%s", fmt.Sprint(args...)) }
func (l raftLogger) Errorf(format string, args ...any)   { l.logf(slog.LevelError, format, args...) }
func (l raftLogger) Fatal(args ...any)                   { l.Panic(args...) }
func (l raftLogger) Fatalf(format string, args ...any)   { l.Panicf(format, args...) }
func (l raftLogger) Panic(args ...any)                   { panic(raftPanic(fmt.Sprint(args...))) }
func (l raftLogger) Panicf(format string, args ...any) {
	panic(raftPanic(fmt.Sprintf(format, args...)))
}
