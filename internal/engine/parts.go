package engine

import (
	"errors"
	"io/fs"

	"github.com/braidlog/braid/checkpoint"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine/storedir"
	"github.com/braidlog/braid/internal/view"
	"github.com/braidlog/braid/internal/view/viewset"
)

// Parts are a store's files before any recovery. Verifying and repairing work on these, since they
// have to work where Open does not.
type Parts struct {
	Dir   storedir.Dir
	ID    commitlog.StoreID
	Log   *commitlog.Log
	Views *viewset.Maker
}

// OpenParts lists the log of the store with an identity. The caller closes the Log.
func OpenParts(c Config, dir storedir.Dir, id commitlog.StoreID, cache commitlog.Cache) (*Parts, error) {
	log, err := commitlog.Open(commitlog.Config{
		FS: c.FS, Dir: dir.Log(), ID: id, Cache: cache, Logger: c.Logger,
		MaxOpenSegments: c.MaxOpenSegments, MapAheadBytes: backlogCheckpoints * c.CheckpointBytes,
	})
	if err != nil {
		return nil, err
	}
	env := view.Env{FS: c.FS, Dir: dir.Path, Hash: c.Hash(id), Random: c.Random, Logger: c.Logger}
	return &Parts{dir, id, log, viewset.NewMaker(env, c.BuiltIn)}, nil
}

// Inspect is OpenParts for one who only reads the store that c names.
func Inspect(c Config) (*Parts, error) {
	dir, err := storedir.At(c.FS, c.Dir)
	if err != nil {
		return nil, err
	}
	id, err := dir.Identify()
	if err != nil {
		return nil, err
	}
	return OpenParts(c, dir, id, nil)
}

// Checkpoint returns the checkpoint on disk. If there is no usable one, it returns that of an empty
// log, with what is wrong unless the file is merely missing.
func (p *Parts) Checkpoint() (c *checkpoint.Checkpoint, unusable, err error) {
	c, err = checkpoint.Read(p.Dir.FS, p.Dir.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, errs.Damaged):
		unusable = err
	case err != nil:
		return nil, nil, err
	case c.ID != p.ID:
		unusable = &errs.Damage{File: checkpoint.Path(p.Dir.Path), Reason: "the checkpoint belongs to another store"}
	default:
		return c, nil, nil
	}
	empty := p.Views.Empty()
	defer empty.Close()
	return empty.Describe(p.ID), unusable, nil
}

// A Saved is the views as a checkpoint left them.
type Saved struct {
	Checkpoint *checkpoint.Checkpoint
	Views      *viewset.Set // empty, and so to be replayed from the log's origin, if Unusable is set
	Unusable   error        // what is wrong with the checkpoint or a file that it names
}

// Saved opens the views of the checkpoint on disk. A live writer removes files once a newer
// checkpoint has dropped them, so a missing file is damage only if the checkpoint stays the same.
func (p *Parts) Saved() (s Saved, err error) {
	for {
		latest, unusable, err := p.Checkpoint()
		if err != nil {
			return Saved{}, err
		}
		if latest.Equal(s.Checkpoint) {
			s.Views = p.Views.Empty()
			return s, nil
		}
		s = Saved{Checkpoint: latest, Unusable: unusable}
		if s.Views, err = p.Views.At(latest); !errors.Is(err, view.ErrDamaged) {
			return s, err
		}
		s.Unusable = err
	}
}

// StartOver gives up the saved views for empty ones.
func (p *Parts) StartOver(s *Saved, cause error) {
	s.Views.Close()
	s.Views = p.Views.Empty()
	s.Unusable = cause
}
