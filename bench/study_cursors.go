package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/braidlog/braid"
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
// its default settings until the store has settled, and leaves the active segment as it is. The store
// is closed for each size.
func cursorStudy(name string, messagesPerCursor int) study {
	size := func(messages int) shape {
		return spread(messages*commitsPerMessage, max(messages/messagesPerCursor, 1), 1)
	}
	return study{name, size, func(t *trial) ([]figure, error) {
		ctx := context.Background()
		backoff := func(db *braid.Store, ms string) error {
			return db.Configure(ctx, "", map[string]string{"log.cleaner.backoff.ms": ms})
		}
		var rate, compactSeconds float64
		var figures []figure
		for _, stage := range []struct {
			label string
			step  func(*braid.Store) error
		}{
			{"directory before any commit", func(db *braid.Store) error { return fillCursorQueues(db, t.data) }},
			{"directory before cleaning", func(db *braid.Store) (err error) {
				if rate, err = commitAll(t, db); err != nil {
					return err
				}
				return backoff(db, "")
			}},
			{"directory after background cleaning", t.awaitSettled},
			{"directory after Compact", func(db *braid.Store) error {
				elapsed, err := stopwatch(func() error { return db.Compact(ctx, "") })
				compactSeconds = elapsed.Seconds()
				return err
			}},
		} {
			bytes, err := sizeAfter(t, stage.step)
			if err == nil && rate > 0 {
				err = t.withBraid(braid.Options{ReadOnly: true}, func(db *braid.Store) error { return checkCursors(db, t.data) })
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", stage.label, err)
			}
			figures = append(figures, measured(stage.label+", MiB", bytes/mebibyte))
		}
		grown := (figures[len(figures)-1].value - figures[0].value) * mebibyte
		return append(figures,
			measured("growth after Compact, bytes a cursor", grown/float64(t.data.queues)),
			measured("commits/s", rate),
			measured("Compact, s", compactSeconds)), nil
	}}
}

func cursorNumbered(db *braid.Store, cursor int) *braid.Cursor {
	return db.Queue(topic, strconv.Itoa(cursor/groupsPerQueue)).Cursor(strconv.Itoa(cursor % groupsPerQueue))
}

func placeOf(cursor, round int) braid.Offset { return braid.Offset((cursor + round) % cursorPlaces) }

// fillCursorQueues appends the messages that the cursors move over, and puts the cleaner to rest.
func fillCursorQueues(db *braid.Store, data *dataset) error {
	ctx := context.Background()
	for cursor := 0; cursor < data.queues; cursor += groupsPerQueue {
		for range cursorPlaces - 1 {
			if _, err := db.Queue(topic, strconv.Itoa(cursor/groupsPerQueue)).Append(ctx, braid.Message{Body: []byte{}}); err != nil {
				return err
			}
		}
	}
	return db.Configure(ctx, "", map[string]string{"log.cleaner.backoff.ms": restingBackoff})
}

func commitAll(t *trial, db *braid.Store) (rate float64, err error) {
	cursors := make([]*braid.Cursor, t.data.queues)
	for i := range cursors {
		cursors[i] = cursorNumbered(db, i)
	}
	return t.rate(t.data.messages(), func(i int) error {
		cursor := int(t.data.queueOf[i])
		return cursors[cursor].Commit(context.Background(), placeOf(cursor, i/len(cursors)))
	})
}

// checkCursors checks that each cursor is where its last commit put it.
func checkCursors(db *braid.Store, data *dataset) error {
	for cursor := range data.queues {
		info, err := cursorNumbered(db, cursor).Info(context.Background())
		if err != nil {
			return err
		}
		if want := placeOf(cursor, data.depth-1); info.Offset != want {
			return fmt.Errorf("got the cursor %+v, want it at %d", info, want)
		}
	}
	return nil
}
