package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
)

// A VerifyReport is what a check of a backup found. Package s3backup documents the fields.
type VerifyReport struct {
	Objects   int
	Bytes     int64
	Encrypted bool
	Damage    []error
}

// Verify checks that every history has all its objects, and reads each of them. It decrypts them if it can. If it finds
// damage, its error wraps the first.
func (s Source) Verify(ctx context.Context, progress engine.Progress) (VerifyReport, error) {
	l, c, err := s.open(ctx)
	if err != nil {
		return VerifyReport{}, err
	}
	if s.Decrypt != nil {
		if _, err := s.decrypter(l); err != nil {
			return VerifyReport{}, err
		}
	}
	report := VerifyReport{Encrypted: l.Recipients != ""}
	if err := s.readAll(ctx, c, &report, progress); err != nil {
		return report, err
	}
	// Upkeep may have deleted objects meanwhile, so only a later listing says which are missing.
	if c, err = readCatalog(ctx, s.Bucket, c); err != nil {
		return report, err
	}
	restorable := false
	for _, h := range c.histories() {
		restorable = restorable || len(h.runs()) > 0
		for _, f := range h.flaws(c.now) {
			report.Damage = append(report.Damage, f.err)
		}
	}
	for _, o := range c.short {
		report.Damage = append(report.Damage, fmt.Errorf("%w: %s is cut short", ErrAltered, o.Key))
	}
	slices.SortFunc(report.Damage, func(a, b error) int { return cmp.Compare(a.Error(), b.Error()) })
	report.Damage = slices.CompactFunc(report.Damage, func(a, b error) bool { return a.Error() == b.Error() })
	switch n := len(report.Damage); {
	case n > 1:
		return report, fmt.Errorf("%w (and %d more)", report.Damage[0], n-1)
	case n == 1:
		return report, report.Damage[0]
	case !restorable:
		return report, fmt.Errorf("%w: its first base is not complete", ErrNoBackup)
	}
	return report, nil
}

// readAll reads every chunk and every piece.
func (s Source) readAll(ctx context.Context, c *catalog, report *VerifyReport, progress engine.Progress) error {
	objects := slices.Collect(maps.Values(c.pieces))
	for _, ch := range c.chunks {
		objects = append(objects, ch.Object)
	}
	slices.SortFunc(objects, func(a, b Object) int { return strings.Compare(a.Key, b.Key) })
	var total int64
	for _, o := range objects {
		total += o.Bytes
	}
	var mu sync.Mutex
	return inParallel(ctx, objects, func(ctx context.Context, o Object) error {
		err := getObject(ctx, s.Bucket, o.Key, s.Decrypt, func(r io.Reader) error {
			if _, err := io.Copy(io.Discard, r); err != nil {
				return fmt.Errorf("%w: %s: %w", ErrAltered, o.Key, err)
			}
			return nil
		})
		if err != nil && !errors.Is(err, errs.Damaged) {
			return err
		}
		mu.Lock()
		defer mu.Unlock()
		if errors.Is(err, ErrAltered) {
			report.Damage = append(report.Damage, err)
		}
		report.Objects++
		report.Bytes += o.Bytes
		if progress != nil {
			progress(report.Bytes, total)
		}
		return nil
	})
}
