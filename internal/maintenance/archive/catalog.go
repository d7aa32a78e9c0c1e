package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A catalog is what one listing of the bucket shows. It passes over keys that are not a backup's.
type catalog struct {
	now    time.Time      // by the bucket's clock
	label  *Object        // nil if there is none
	chunks []*listedChunk // by their starts, and the longest first
	bases  []*listedBase  // by their positions, and the oldest first
	pieces map[piece]Object
	short  []Object // chunks and pieces that cannot hold what their keys say, and count as missing
	// parents has the point from which each timeline goes on, where an object says so.
	parents map[timelineName]point
}

type listedChunk struct {
	chunk
	Object
}

type listedBase struct {
	baseName
	object *Object // of the manifest; nil if only the mark is left
	mark   *Object // nil until the base is complete
	// The manifest is nil if it is missing or altered.
	*manifest
	// flaw says what a base that was once complete now lacks.
	flaw error
}

// usable reports whether a restore can start from the base.
func (b *listedBase) usable() bool { return b.mark != nil && b.flaw == nil }

// objects returns the mark and the manifest, in the order in which to delete them.
func (b *listedBase) objects() (objects []Object) {
	for _, o := range []*Object{b.mark, b.object} {
		if o != nil {
			objects = append(objects, *o)
		}
	}
	return objects
}

// putAt returns when the base was completed or, if it is not, begun.
func (b *listedBase) putAt() time.Time { return b.objects()[0].PutAt }

// readCatalog lists a bucket, and gets the manifests that an earlier catalog, which may be nil, does not have.
func readCatalog(ctx context.Context, bucket Bucket, earlier *catalog) (*catalog, error) {
	objects, now, err := bucket.List(ctx)
	if err != nil {
		return nil, err
	}
	c := catalogOf(objects, now)
	known := map[baseName]*manifest{}
	if earlier != nil {
		for _, b := range earlier.bases {
			known[b.baseName] = b.manifest
		}
	}
	err = inParallel(ctx, c.bases, func(ctx context.Context, b *listedBase) error {
		if b.object != nil && known[b.baseName] != nil {
			b.manifest = known[b.baseName]
			return nil
		}
		return b.getManifest(ctx, bucket)
	})
	if err != nil {
		return nil, err
	}
	for _, b := range c.bases {
		if b.manifest != nil {
			c.addManifest(b)
		}
	}
	return c, nil
}

func catalogOf(objects []Object, now time.Time) *catalog {
	c := &catalog{now: now, pieces: map[piece]Object{}, parents: map[timelineName]point{}}
	bases := map[baseName]*listedBase{}
	for _, o := range objects {
		if o.Key == labelKey {
			c.label = &o
		}
		if ch, ok := parseChunkKey(o.Key); ok {
			c.addChunk(ch, o)
		}
		if p, ok := parsePieceKey(o.Key); ok {
			c.addPiece(p, o)
		}
		key, isMark := strings.CutSuffix(o.Key, completeSuffix)
		name, ok := parseBaseKey(key)
		if !ok {
			continue
		}
		if bases[name] == nil {
			bases[name] = &listedBase{baseName: name}
			c.bases = append(c.bases, bases[name])
		}
		if isMark {
			bases[name].mark = &o
		} else {
			bases[name].object = &o
		}
	}
	slices.SortStableFunc(c.chunks, func(a, b *listedChunk) int {
		return cmp.Or(cmp.Compare(a.from.Position, b.from.Position), cmp.Compare(b.to.Position, a.to.Position))
	})
	slices.SortStableFunc(c.bases, func(a, b *listedBase) int {
		return cmp.Or(cmp.Compare(a.Position, b.Position), a.putAt().Compare(b.putAt()))
	})
	return c
}

func (c *catalog) addChunk(ch chunk, o Object) {
	if o.Bytes < ch.bytes()+framingBytes {
		c.short = append(c.short, o)
		return
	}
	if ch.from.Timeline != ch.to.Timeline {
		c.parents[ch.to.Timeline] = ch.from
	}
	c.chunks = append(c.chunks, &listedChunk{ch, o})
}

func (c *catalog) addPiece(p piece, o Object) {
	if o.Bytes < p.Bytes+framingBytes {
		c.short = append(c.short, o)
		return
	}
	c.pieces[p] = o
}

// addManifest takes in a base's ancestors, and checks that its pieces are there.
func (c *catalog) addManifest(b *listedBase) {
	child := b.Timeline
	for _, parent := range b.Ancestors {
		c.parents[child] = parent
		child = parent.Timeline
	}
	if b.mark == nil {
		return
	}
	for p := range b.pieces() {
		if _, found := c.pieces[p]; !found {
			b.flaw = fmt.Errorf("%w: %s, which %s needs, is gone or cut short", ErrMissing, p.key(), b.key())
			return
		}
	}
}

// getManifest fails only if the bucket does. What is wrong with the manifest itself becomes the base's flaw.
func (b *listedBase) getManifest(ctx context.Context, bucket Bucket) error {
	text, err := getPlain(ctx, bucket, b.key())
	if errors.Is(err, ErrMissing) || errors.Is(err, ErrAltered) {
		b.flaw = err
		return nil
	}
	if err != nil {
		return err
	}
	b.manifest, err = decodeManifest(b.baseName, text)
	if err != nil {
		b.flaw = fmt.Errorf("%w: %s: %w", ErrAltered, b.key(), err)
	}
	return nil
}
