package studies

import (
	"context"
	"fmt"
	"strconv"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
)

const (
	commitsPerMessage = 5 // of -messages: ten million at the full size
	groupsPerQueue    = 10
	// cursorPlaces is how many offsets a cursor goes round, so that every commit moves it.
	cursorPlaces = 7
)

// cursorStudy commits cursors, of which there is one for so many of -messages, in a random order. In
// its dataset a queue stands for a cursor, and a message for a commit.
//
// The cleaner rests while they are written, so that the first size is that of them all. Then it has
// its default settings until the store is quiet, and leaves the active segment as it is. The store
// is closed for each size.
func cursorStudy(name string, messagesPerCursor int) Study {
	size := func(messages int) harness.Shape {
		return harness.Spread(messages*commitsPerMessage, max(messages/messagesPerCursor, 1), 1)
	}
	return Study{name, size, func(t *harness.Trial) ([]Figure, error) {
		ctx := context.Background()
		backoff := func(db *braid.Store, ms string) error {
			return db.Configure(ctx, "", map[string]string{"log.cleaner.backoff.ms": ms})
		}
		var rate, compactSeconds float64
		var figures []Figure
		for _, stage := range []struct {
			label string
			step  func(*braid.Store) error
		}{
			{"directory before any commit", func(db *braid.Store) error { return fillCursorQueues(db, t.Data) }},
			{"directory before cleaning", func(db *braid.Store) (err error) {
				if rate, err = commitAll(t, db); err != nil {
					return err
				}
				return backoff(db, "")
			}},
			{"directory after background cleaning", func(db *braid.Store) error {
				return harness.AwaitQuiet(db, t.QuietPeriod)
			}},
			{"directory after Compact", func(db *braid.Store) error {
				elapsed, err := harness.Stopwatch(func() error { return db.Compact(ctx, "") })
				compactSeconds = elapsed.Seconds()
				return err
			}},
		} {
			bytes, err := sizeAfter(t, stage.step)
			if err == nil && rate > 0 {
				err = t.WithBraid(braid.Options{ReadOnly: true}, func(db *braid.Store) error { return checkCursors(db, t.Data) })
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", stage.label, err)
			}
			figures = append(figures, measured(stage.label+", MiB", bytes/harness.Mebibyte))
		}
		grown := (figures[len(figures)-1].Value - figures[0].Value) * harness.Mebibyte
		return append(figures,
			measured("growth after Compact, bytes a cursor", grown/float64(t.Data.Queues)),
			measured("commits/s", rate),
			measured("Compact, s", compactSeconds)), nil
	}}
}

func cursorNumbered(db *braid.Store, cursor int) *braid.Cursor {
	return db.Queue(harness.Topic, strconv.Itoa(cursor/groupsPerQueue)).Cursor(strconv.Itoa(cursor % groupsPerQueue))
}

func placeOf(cursor, round int) braid.Offset { return braid.Offset((cursor + round) % cursorPlaces) }

// fillCursorQueues appends the messages that the cursors move over, and puts the cleaner to rest.
func fillCursorQueues(db *braid.Store, data *harness.Dataset) error {
	ctx := context.Background()
	for cursor := 0; cursor < data.Queues; cursor += groupsPerQueue {
		for range cursorPlaces - 1 {
			q := db.Queue(harness.Topic, strconv.Itoa(cursor/groupsPerQueue))
			if _, err := q.Append(ctx, braid.Message{Body: []byte{}}); err != nil {
				return err
			}
		}
	}
	return db.Configure(ctx, "", map[string]string{"log.cleaner.backoff.ms": restingBackoff})
}

func commitAll(t *harness.Trial, db *braid.Store) (rate float64, err error) {
	cursors := make([]*braid.Cursor, t.Data.Queues)
	for i := range cursors {
		cursors[i] = cursorNumbered(db, i)
	}
	return measureRate(t, t.Data.Messages(), func(i int) error {
		cursor := int(t.Data.QueueOf[i])
		return cursors[cursor].Commit(context.Background(), placeOf(cursor, i/len(cursors)))
	})
}

// checkCursors checks that each cursor is where its last commit put it.
func checkCursors(db *braid.Store, data *harness.Dataset) error {
	for cursor := range data.Queues {
		info, err := cursorNumbered(db, cursor).Info(context.Background())
		if err != nil {
			return err
		}
		if want := placeOf(cursor, data.Depth-1); info.Offset != want {
			return fmt.Errorf("got the cursor %+v, want it at %d", info, want)
		}
	}
	return nil
}
