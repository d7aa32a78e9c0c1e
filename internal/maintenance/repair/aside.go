package repair

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"path/filepath"
	"slices"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/storedir"
)

// The report waits under this name until a repair has finished and can hand it to its caller.
const undeliveredName = "report-undelivered.json"

// setAside copies each flaw's bytes to a file that is named for their segment and place in it.
func setAside(parts *engine.Parts, flaws []commitlog.Flaw, report Report) error {
	d := parts.Dir
	if err := vfs.MakeDir(d.FS, d.Aside()); err != nil {
		return err
	}
	for _, f := range flaws {
		if f.Bytes == 0 {
			continue
		}
		name := fmt.Sprintf("%s.byte-%d", f.Segment, f.Damage.Byte)
		fill := func(to vfs.File) error { return copyFlaw(d.FS, f, to) }
		if err := vfs.Replace(d.FS, filepath.Join(d.Aside(), name), fill); err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(report, "", "  ")
	if err != nil {
		return err
	}
	return vfs.WriteFile(d.FS, filepath.Join(d.Aside(), undeliveredName), append(text, '\n'))
}

func copyFlaw(fsys vfs.FS, f commitlog.Flaw, to vfs.File) error {
	from, err := fsys.Open(f.Damage.File, vfs.ReadOnly)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(to, 0), io.NewSectionReader(from, f.Damage.Byte, f.Bytes))
	return errors.Join(err, from.Close())
}

// deliverReport returns the report that is waiting, if any, and files it under a number.
func deliverReport(d storedir.Dir) (report Report, err error) {
	path := filepath.Join(d.Aside(), undeliveredName)
	text, err := vfs.ReadPrefix(d.FS, path, math.MaxInt32)
	if errors.Is(err, fs.ErrNotExist) {
		return report, nil
	}
	if err != nil {
		return report, err
	}
	if err := json.Unmarshal(text, &report); err != nil {
		return report, fmt.Errorf("the store is repaired, but its report %s cannot be read: %w", path, err)
	}
	report.SetAside = d.Aside()
	names, err := d.FS.List(d.Aside())
	if err != nil {
		return report, err
	}
	for n := 1; ; n++ {
		if name := fmt.Sprintf("report-%d.json", n); !slices.Contains(names, name) {
			return report, errors.Join(d.FS.Rename(path, filepath.Join(d.Aside(), name)), d.FS.SyncDir(d.Aside()))
		}
	}
}
