package braid

import (
	"context"
	"errors"
	"iter"
	"math"

	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/engine/query"
)

// maxChangesBytes bounds the messages that one call of Changes returns, unless the first is larger.
const maxChangesBytes = 16 << 20

// A feedSource says whose changes are wanted: those of a scope or, with a group, of its inbox.
type feedSource struct {
	Scope
	group   string
	filters []Filter
	takes   filterKind
}

// A feed reads changes a page at a time. It keeps nothing between pages, since most followers spend most of their time
// waiting.
type feed struct {
	query.Feed
	engine *engine.Engine
	ctx    context.Context
	limit  int  // that the filters give
	resets bool // the next change is a ChangeReset
}

// open returns a feed that starts after a token.
func (src feedSource) open(ctx context.Context, after Token) (*feed, error) {
	if src.err != nil {
		return nil, src.err
	}
	sel, err := selectionOf(src.filters, src.takes)
	if err != nil {
		return nil, err
	}
	token, err := query.ParseToken(string(after), src.engine.ID())
	if err != nil {
		return nil, err
	}
	// The context is not pinned to one history, since the token says whether the feed can go on in the next.
	f := &feed{engine: src.engine, ctx: query.BarrierOnce(ctx), limit: sel.limit}
	f.Feed = query.Feed{Scope: src.prefix, Group: src.group, Filter: sel.Filter}
	f.Deletions = sel.deletions || src.group != ""
	return f, f.resetIfStale(src.engine.Resume(f.ctx, &f.Feed, token))
}

// resetIfStale moves an inbox's feed to the present if an error says that it cannot go on. It returns any other error.
func (f *feed) resetIfStale(err error) error {
	if f.Group == "" || !errors.Is(err, ErrStaleToken) {
		return err
	}
	now, err := f.engine.TokenNow(f.ctx)
	if err != nil {
		return err
	}
	f.resets = true
	return f.resetIfStale(f.engine.Resume(f.ctx, &f.Feed, now))
}

// read appends the feed's next changes to a page, until that has so many, or an arena has so many bytes. It may append
// fewer although there are more.
func (f *feed) read(page []Change, most int, a *arena, mostBytes int) ([]Change, error) {
	if f.resets {
		f.resets = false
		return append(page, Change{Kind: ChangeReset, token: f.Token(), store: f.engine.ID()}), nil
	}
	store := f.engine.ID()
	err := f.engine.Changes(f.ctx, &f.Feed, func(c *query.Change) bool {
		n := len(page)
		page = withRoom(page, most)
		change := &page[:n+1][n] // Copying can fault, so it joins the page only once it is whole.
		change.Kind = ChangeKind(c.Kind)
		change.token = c.Token
		change.store = store
		change.fill(c, a, min(most-n, n+1))
		page = page[:n+1]
		return len(page) < most && a.used < mostBytes
	})
	return page, f.resetIfStale(err)
}

// withRoom returns a page that has room for another change. A change is large, so the page grows in few steps.
func withRoom(page []Change, most int) []Change {
	if len(page) < cap(page) {
		return page
	}
	room := max(4*len(page), 1)
	if room > most/2 {
		room = most
	}
	return append(make([]Change, 0, room), page...)
}

// fill sets all of a change but its kind and its token. expected is about how many are to come.
func (c *Change) fill(from *query.Change, a *arena, expected int) {
	if from.Message != nil {
		a.own(&c.Record, from.Message, expected)
		return
	}
	c.Topic, c.Queue = from.Queue.Split()
	c.Offset = Offset(from.Cursor)
	for _, r := range from.Dead {
		c.Deleted = append(c.Deleted, OffsetRange{Offset(r.From), Offset(r.To - 1)})
	}
}

// changes returns the first changes after a token.
func (src feedSource) changes(ctx context.Context, after Token, limit int) (Changes, error) {
	if err := checkLimit(limit); err != nil {
		return Changes{}, err
	}
	f, err := src.open(ctx, after)
	if err != nil {
		return Changes{}, followError(src.engine, err)
	}
	answer, err := f.changes(min(limit, f.limit), after)
	return answer, followError(src.engine, err)
}

func (f *feed) changes(limit int, after Token) (Changes, error) {
	end, err := f.engine.Snapshot(f.ctx)
	if err != nil {
		return Changes{}, err
	}
	var list []Change
	var a arena
	most := min(limit, math.MaxInt-1) + 1 // One more says whether there are more.
	for len(list) < most && a.used < maxChangesBytes {
		if list, err = f.read(list, most, &a, maxChangesBytes); err != nil {
			return Changes{}, err
		}
		if len(list) <= limit && !f.resets && f.Reached(min(end, f.engine.Visible())) {
			return Changes{List: list, Next: Token(f.Token().Text(f.engine.ID())), CaughtUp: true}, nil
		}
	}
	list = list[:min(len(list), limit)]
	if len(list) > 0 {
		after = list[len(list)-1].Token()
	}
	return Changes{List: list, Next: after}, nil
}

// follow yields the changes after a token, and then each as it comes.
func (src feedSource) follow(ctx context.Context, after Token) iter.Seq2[Change, error] {
	return func(yield func(Change, error) bool) {
		f, err := src.open(ctx, after)
		if err == nil {
			l := feedLoop{feed: f, yield: yield, size: 1}
			err = l.run()
		}
		if err != nil {
			yield(Change{}, followError(src.engine, err))
		}
	}
}

// A feedLoop yields a feed's changes to the application's loop. The feed's limit is how many more that takes, and zero
// once it has ended.
type feedLoop struct {
	*feed
	yield func(Change, error) bool
	size  int // of the next page
}

// run yields changes until the loop ends, or there is an error for the caller to yield.
func (l *feedLoop) run() error {
	if l.Group != "" && l.limit > 0 {
		return l.engine.FollowInbox(l.ctx, &l.Feed, l.yieldPage)
	}
	for l.limit > 0 {
		if err := l.engine.CatchUp(l.ctx, &l.Feed, l.yieldPage); err != nil || l.limit == 0 {
			return err
		}
		if err := l.engine.CheckFeed(l.ctx, &l.Feed); err != nil {
			return err
		}
	}
	return nil
}

// yieldPage yields one page, and reports whether the loop goes on.
func (l *feedLoop) yieldPage() bool {
	if l.Group != "" { // Each page of an inbox looks at all its queues, and so is long enough to pay for that.
		l.size = max(maxPageRecords, l.Queues())
	}
	page, err := l.read(nil, min(l.size, l.limit), new(arena), maxPageBytes)
	if l.resets && err == nil { // The feed has reached its end, so no other call would come for this.
		page, err = l.read(page, 1, nil, 0)
	}
	l.size = min(max(pageGrowth*(len(page)-1), 2), maxPageRecords)
	for i := 0; i < len(page) && l.limit > 0; i++ {
		if ended := l.ctx.Err(); ended != nil {
			err = ended
			break
		}
		if page[i].hasExpired(l.engine) {
			continue
		}
		l.limit--
		if !l.yield(page[i], nil) {
			l.limit = 0
		}
	}
	if err != nil && l.limit > 0 {
		l.yield(Change{}, followError(l.engine, err))
		l.limit = 0
	}
	return l.limit > 0
}
