package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/clock"
	"github.com/braidlog/braid/internal/engine/storedir"
)

// Config is all that a Writer takes from outside.
type Config struct {
	Store  engine.Config
	Bucket Bucket
	Keep   time.Duration
	// Encrypt, if set, encrypts to the Recipients, whose names serve only to tell one set of them from another.
	Encrypt    Encrypter
	Recipients []string

	// ChunkBytes and PieceBytes bound the objects, and so a Writer's memory. SlackBytes is how much the chunks may come
	// to beyond the size of the log, before a new base takes their place. Zero stands for the default of each.
	ChunkBytes, PieceBytes, SlackBytes int64
}

const (
	defaultChunkBytes = 32 << 20
	defaultPieceBytes = 16 << 20
	defaultSlackBytes = 256 << 20
)

// A Writer sends one store to a bucket, in steps. SendChunks is for one goroutine, and SendBase and Upkeep for one that
// may be another, so that chunks go on while a base is being sent. A step that has failed can be called again.
type Writer struct {
	config   Config
	dir      storedir.Dir
	id       commitlog.StoreID
	segments openSegments

	sentObjects, sentBytes atomic.Int64

	// These belong to SendChunks.
	reader        chunkReader
	labelled      bool
	tail          *tail // nil until the Writer has joined the bucket
	lastSeen      sighting
	holdSince     commitlog.Stamp // the leap of the clock whose hold the last base has
	nextErasureAt time.Duration   // the uptime before which an erasure does not begin a base

	// These belong to SendBase and Upkeep.
	upkeepReader chunkReader
	sending      *upload

	mu       sync.Mutex
	catalog  *catalog // the last that was read
	refusal  error    // set once the bucket has turned out to be another store's
	progress progress
	queued   *upload // a base that SendBase has yet to take up
	bases    int     // that have been begun, and neither completed nor given up
	due      dueBase
}

// progress is how far a Writer has come: restorable <= sent.
type progress struct {
	sent, restorable mark
	// broken says that no complete base leads to sent, so that restorable stays behind.
	broken bool
	// breaks counts the times that it has become so. A base mends only those that came before it was begun.
	breaks int
}

// A mark is a point with its stored time.
type mark struct {
	point
	at commitlog.Stamp
}

func (p *progress) advance(to mark) {
	p.sent = to
	if !p.broken {
		p.restorable = to
	}
}

func (p *progress) breakOff() {
	p.broken = true
	p.breaks++
}

// A dueBase says how soon a new base is needed.
type dueBase int

const (
	notDue dueBase = iota
	dueForErasure
	dueNow
)

// NewWriter makes no request.
func NewWriter(c Config) (*Writer, error) {
	c.ChunkBytes = cmp.Or(c.ChunkBytes, defaultChunkBytes)
	c.PieceBytes = cmp.Or(c.PieceBytes, defaultPieceBytes)
	c.SlackBytes = cmp.Or(c.SlackBytes, defaultSlackBytes)
	dir, err := storedir.At(c.Store.FS, c.Store.Dir)
	if err != nil {
		return nil, err
	}
	id, err := dir.Identify()
	if err != nil {
		return nil, err
	}
	w := &Writer{config: c, dir: dir, id: id}
	w.segments.dir = dir
	w.segments.files = map[commitlog.Position]vfs.File{}
	w.reader = chunkReader{encoder{encrypt: c.Encrypt}, id, int(c.ChunkBytes)}
	w.upkeepReader = chunkReader{encoder{encrypt: c.Encrypt}, id, int(c.ChunkBytes)}
	return w, nil
}

// Close lets go of the store's files. No step may be running.
func (w *Writer) Close() {
	w.segments.release()
	w.GiveUpBases()
}

// OpenSegments opens the segments that have yet to be sent. It may be called beside any step.
func (w *Writer) OpenSegments() error { return w.segments.refresh() }

// CloseSegments lets the cleaner free their space, until a chunk has been sent again.
func (w *Writer) CloseSegments() { w.segments.release() }

// SendChunks sends all that the log has gained, and begins a base if one is due. It makes no request if there is
// nothing to send.
func (w *Writer) SendChunks(ctx context.Context) error {
	w.mu.Lock()
	refusal := w.refusal
	w.mu.Unlock()
	if refusal != nil {
		return refusal
	}
	err := errLost
	if w.tail != nil {
		err = w.sendUpTo(ctx, maxPosition)
	}
	if errors.Is(err, errLost) {
		err = w.join(ctx)
	}
	if err != nil {
		return err
	}
	if !w.isBaseDue() {
		return nil
	}
	return w.beginBase(ctx)
}

// sendUpTo sends the chunks that end by a position, or fails with errLost.
func (w *Writer) sendUpTo(ctx context.Context, limit commitlog.Position) error {
	// The clock and the mark are read first, so that the log is known to have reached them before the reading starts.
	began := commitlog.StampOf(w.config.Store.Now())
	durable, err := commitlog.ReadDurableMark(w.dir.FS, w.dir.Log(), w.id)
	if err != nil {
		return err
	}
	for w.tail.next < limit {
		var c chunk
		var next tail
		var why stop
		err := w.segments.read(w.tail.base, func(file vfs.File, removed bool) (err error) {
			c, next, why, err = w.reader.read(file, *w.tail, limit)
			if err == nil && why == atEnd && c.bytes() == 0 && (removed || durable > next.next) {
				return errLost
			}
			return err
		})
		switch {
		case errors.Is(err, fs.ErrNotExist) && durable > 0 && durable < w.tail.base:
			return nil // The log is rolling.
		case errors.Is(err, fs.ErrNotExist):
			return errLost
		case err != nil:
			return err
		}
		// A timeline's record stands alone after a restore, and has the time that that went back to.
		if c.from.Timeline != c.to.Timeline && next.anchorAt == c.start {
			c.earliest = max(c.earliest, began)
		}
		if err := w.sendChunk(ctx, c); err != nil {
			return err
		}
		if why == atSeal {
			next = next.rolled()
		}
		if err := w.moveTo(next); err != nil {
			return err
		}
		if why == atEnd && next.next >= durable {
			w.lastSeen = sighting{next.after, began}
			break
		}
	}
	return nil
}

// sendChunk puts the chunk that has just been read, unless it is empty.
func (w *Writer) sendChunk(ctx context.Context, c chunk) error {
	if c.bytes() == 0 {
		return nil
	}
	if err := w.put(ctx, &w.reader.encoder, c.key(), c.bytes()); err != nil {
		return err
	}
	state, err := clock.Load(w.dir.FS, w.dir.Path)
	newHold := err == nil && state.HoldLeft > 0 && state.LeaptTo != w.holdSince
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress.advance(mark{c.to, c.latest})
	if c.endsErasure {
		w.due = max(w.due, dueForErasure)
	}
	if newHold { // Only a base can carry it.
		w.holdSince = state.LeaptTo
		w.due = dueNow
	}
	return nil
}

func (w *Writer) moveTo(t tail) error {
	w.tail = &t
	return w.segments.advance(t.base)
}

// put sends an encoder's contents.
func (w *Writer) put(ctx context.Context, e *encoder, key string, size int64) error {
	object, err := e.encode(key, int(size))
	if err != nil {
		return err
	}
	return w.putObject(ctx, key, object)
}

func (w *Writer) putJSON(ctx context.Context, key string, value any) error {
	object, err := encodeJSON(key, value)
	if err != nil {
		return err
	}
	return w.putObject(ctx, key, object)
}

// putObject succeeds if the key is taken. A key says what its object holds, so that was put by another writer of the
// same history, or by a request whose answer was lost.
func (w *Writer) putObject(ctx context.Context, key string, object []byte) error {
	err := w.config.Bucket.Put(ctx, key, object)
	if err != nil && !errors.Is(err, ErrExists) {
		return err
	}
	w.sentObjects.Add(1)
	w.sentBytes.Add(int64(len(object)))
	return nil
}

// checkLabel makes sure that the bucket is this store's, and claims it if it is nobody's.
func (w *Writer) checkLabel(ctx context.Context) error {
	mine := labelOf(w.id, w.config.Recipients)
	found, err := getLabel(ctx, w.config.Bucket)
	if errors.Is(err, ErrMissing) {
		if err := w.checkUnlabelled(ctx, mine); err != nil {
			return err
		}
		if err := w.putJSON(ctx, labelKey, mine); err != nil {
			return err
		}
		found, err = getLabel(ctx, w.config.Bucket)
	}
	if err != nil {
		return err
	}
	return found.check(mine)
}

// checkUnlabelled refuses a bucket that has lost its label, unless a manifest has the writer's. If none can be read, a
// new writer refuses any pieces, which it would share though they may be encrypted to others.
func (w *Writer) checkUnlabelled(ctx context.Context, mine label) (refusal error) {
	c, err := readCatalog(ctx, w.config.Bucket, nil)
	if err != nil || c.label != nil {
		return err
	}
	w.mu.Lock()
	isNew := w.catalog == nil
	w.mu.Unlock()
	if isNew && len(c.pieces) > 0 {
		refusal = fmt.Errorf("%w: it has lost its label and its manifests, so empty the prefix first", ErrOtherBackup)
	}
	for _, b := range c.bases {
		if b.manifest == nil {
			continue
		}
		refusal = b.Label.check(mine)
		if refusal == nil {
			return nil
		}
	}
	return refusal
}

// readCatalog checks the label again if that has changed, since someone may have emptied the prefix for another store.
func (w *Writer) readCatalog(ctx context.Context) (*catalog, error) {
	w.mu.Lock()
	earlier := w.catalog
	w.mu.Unlock()
	c, err := readCatalog(ctx, w.config.Bucket, earlier)
	if err != nil {
		return nil, err
	}
	if c.label == nil || earlier != nil && (earlier.label == nil || !earlier.label.PutAt.Equal(c.label.PutAt)) {
		err = w.checkLabel(ctx)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if isPermanent(err) {
		w.refusal = err
	}
	if err != nil {
		return nil, err
	}
	w.catalog = c
	return c, nil
}

// takeLocal takes a snapshot of the store, which has to be the one that the Writer began with.
func (w *Writer) takeLocal(ctx context.Context) (*local, error) {
	l, err := takeLocal(ctx, w.config.Store)
	if err == nil && l.parts.ID != w.id {
		l.close()
		return nil, fmt.Errorf("%w: the directory now holds another store", ErrOtherBackup)
	}
	return l, err
}

// join finds how much of the store's history the bucket has, and sends the rest as it is now. If the plain log no longer
// has that, it begins a base.
func (w *Writer) join(ctx context.Context) error {
	w.tail = nil
	if !w.labelled {
		if err := w.checkLabel(ctx); err != nil {
			return err
		}
		w.labelled = true
	}
	c, err := w.readCatalog(ctx)
	if err != nil {
		return err
	}
	l, err := w.takeLocal(ctx)
	if err != nil {
		return err
	}
	err = w.resume(c.historyWithin(l.head(), l.limits()), l)
	l.close()
	if err == nil {
		err = w.sendUpTo(ctx, l.head().Position) // The log may grow faster than it can be sent.
	}
	if !errors.Is(err, errLost) {
		return err
	}
	w.tail = nil
	u, err := w.takeBase(ctx)
	if err != nil {
		return err
	}
	return w.beginBaseAfterGap(ctx, u)
}

// resume puts the tail at the end of what the bucket has of the store's history, or fails with errLost.
func (w *Writer) resume(h *history, l *local) error {
	var last *listedBase
	for _, b := range h.bases {
		if b.manifest != nil {
			last = b
		}
	}
	// A repair has changed the log behind the chunks, and may have added to it without a new timeline.
	if last == nil || l.lastRepair != 0 && l.lastRepair != last.LastRepair {
		return errLost
	}
	if last.Hold != nil {
		w.holdSince = last.Hold.LeaptTo
	}
	h.head = h.tip()
	w.mu.Lock()
	w.progress.sent = mark{point: h.head}
	w.progress.restorable = mark{}
	if runs := h.runs(); len(runs) > 0 {
		r := runs[len(runs)-1]
		w.progress.restorable = mark{r.end, r.last}
		w.progress.sent.at = r.last
	}
	w.progress.broken = false
	w.assess(h, l.logBytes())
	w.mu.Unlock()

	t, err := l.tailAfter(h.head)
	if err != nil {
		return err
	}
	// A base that has rolled after its last record is of no use to a copy of the store that has not.
	if last.point == h.head && t.next < last.End && l.Segments[len(l.Segments)-1].Base < last.End-commitlog.Origin {
		return errLost
	}
	w.segments.release() // They may be of another history.
	return w.moveTo(t)
}

// assess decides from a listing whether a base is due. h leads up to a point that has been sent. The caller holds mu.
func (w *Writer) assess(h *history, logBytes int64) {
	runs := h.runs()
	if len(runs) == 0 || runs[len(runs)-1].end != h.head {
		w.progress.breakOff()
		w.due = dueNow
		return
	}
	last := runs[len(runs)-1]
	bytes := last.base.bytes()
	for _, c := range last.chunks {
		bytes += c.bytes()
		if c.endsErasure {
			w.due = max(w.due, dueForErasure)
		}
	}
	// Either makes a restore slow. The base costs at most half of what it takes the place of, so the sorted files are
	// not sent again at each tier.
	const slackChunks = 4096
	if bytes > 2*logBytes+w.config.SlackBytes || int64(len(last.chunks)) > slackChunks+logBytes/smallChunkBytes*4 {
		w.due = dueNow
	}
}

// A Report says what a Writer has done. Package s3backup documents the fields.
type Report struct {
	Objects, Bytes int64
	LastStoredAt   commitlog.Stamp
}

// Report returns what has been sent so far.
func (w *Writer) Report() Report {
	w.mu.Lock()
	defer w.mu.Unlock()
	return Report{w.sentObjects.Load(), w.sentBytes.Load(), w.progress.restorable.at}
}

// SendAll brings the bucket up to the store as it is now, and does the upkeep. A new Writer does not go on with what is
// written meanwhile, so the call ends however fast that comes.
func (w *Writer) SendAll(ctx context.Context) error {
	w.nextErasureAt = 0
	if err := w.SendChunks(ctx); err != nil {
		return err
	}
	if err := w.completeBase(ctx); err != nil {
		return err
	}
	if err := w.Upkeep(ctx); err != nil {
		return err
	}
	return w.completeBase(ctx)
}

// completeBase sends the base that has been begun or is due, if any, and begins it again if it is overtaken.
func (w *Writer) completeBase(ctx context.Context) error {
	for {
		w.nextErasureAt = 0
		if w.isBaseDue() {
			if err := w.beginBase(ctx); err != nil {
				return err
			}
		}
		if err := w.SendBase(ctx); !errors.Is(err, errOvertaken) {
			return err
		}
	}
}

// isPermanent reports whether trying again cannot help.
func isPermanent(err error) bool {
	return errors.Is(err, ErrOtherBackup) || errors.Is(err, errs.NewerFormat)
}
