package storedir_test

import (
	"log/slog"
	"testing"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/internal/engine/storedir"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

func TestAWriterSyncsTheLogsDirectoryOnlyUntilThereIsACheckpoint(t *testing.T) {
	disk := simfs.New(1, 512)
	dir := storedir.Dir{FS: disk, Path: "/s"}
	logger := slog.New(slog.DiscardHandler)
	id, unlock, err := dir.LockOrCreate(func() uint64 { return 1 }, logger)
	must(t, err)
	must(t, unlock())

	syncOfLog := simfs.Op{Verb: simfs.SyncDir, Path: dir.Log()}
	syncsLog := func() (synced bool) {
		disk.Before = func(op simfs.Op) error {
			synced = synced || op == syncOfLog
			return nil
		}
		_, unlock, err := dir.LockOrCreate(nil, logger)
		must(t, err)
		must(t, unlock())
		return synced
	}
	if !syncsLog() {
		t.Error("a log without a checkpoint is not synced")
	}
	must(t, checkpoint.Write(disk, dir.Path, &checkpoint.Checkpoint{ID: id}))
	if syncsLog() {
		t.Error("a log with a checkpoint is synced")
	}
}
