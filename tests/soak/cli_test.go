//go:build linux

package soak

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/braidlog/braid"
)

// A row holds the fields that the test reads, of whatever the store command prints.
type row struct {
	Topic, Queue, Key, Tag string
	Offset                 *braid.Offset
	LookupKeys             []string `json:"lookup_keys"`
	Headers                []struct{ Key, Value string }
	Time                   time.Time
	StoredAt               time.Time `json:"stored_at"`
	Body                   *string

	OK, Healthy bool
	Health      string
	Usage       []struct {
		Topic    string
		Messages int
	}
}

func (r *row) place() place { return placeNamed[r.Topic+"/"+r.Queue] }

func sightings(rows []row) (list []sighting) {
	for _, r := range rows {
		record := braid.Record{
			Message: braid.Message{Key: []byte(r.Key), Tag: r.Tag, Time: r.Time}, Offset: *r.Offset, StoredAt: r.StoredAt,
		}
		if r.Body != nil {
			record.Body = []byte(*r.Body)
		}
		for _, key := range r.LookupKeys {
			record.LookupKeys = append(record.LookupKeys, []byte(key))
		}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, braid.Header{Key: h.Key, Value: []byte(h.Value)})
		}
		list = append(list, sight(r.place(), &record))
	}
	return list
}

// command runs the store command on a directory. Finding nothing is no error.
func (r *run) command(ctx context.Context, dir string, args ...string) (rows []row, err error) {
	ctx, cancel := context.WithTimeout(ctx, r.patience())
	defer cancel()
	cmd := exec.CommandContext(ctx, r.binary, append(args, "--json", "--dir", dir)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if notFound := args[0] == "get" && cmd.ProcessState.ExitCode() == 1; err != nil && !notFound {
		return nil, fmt.Errorf("store %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	for in := json.NewDecoder(bytes.NewReader(out)); in.More(); {
		rows = append(rows, row{})
		if err := in.Decode(&rows[len(rows)-1]); err != nil {
			return nil, fmt.Errorf("the output of store %s: %w", args[0], err)
		}
	}
	return rows, nil
}

// observe runs a command beside the application. The caller releases the window.
func (r *run) observe(ctx context.Context, args ...string) (*window, []row, error) {
	before := r.catchUp()
	v := r.model.begin()
	rows, err := r.command(ctx, r.dir, args...)
	after := r.catchUp()
	r.model.end(v)
	return v, rows, errors.Join(before, err, after)
}

// A query is a command, and the check of its answer.
type query struct {
	args  []string
	check func(*window, []row) error
}

var queryNames = []string{"read", "get", "seek", "groups", "stats", "verify"}

func (m *model) drawQuery(rng *rand.Rand, name string) query {
	var b brief
	m.resume(&b)
	p := b.Writers[rng.IntN(writers)].Plan
	at := p.drawPlace(rng, topic(rng.IntN(int(topics))))
	switch name {
	case "read":
		return query{[]string{name, "--topic", at.Topic.String(), "--queue", at.name()}, func(v *window, rows []row) error {
			return m.checkQueue(v, at, sightings(rows), everything)
		}}
	case "get":
		key := []string{drawKey(rng, at), drawLookupKey(rng, at.Writer)}[rng.IntN(2)]
		return query{[]string{name, "--topic", at.Topic.String(), "--key", key}, func(v *window, rows []row) error {
			return m.checkLookup(v, at.Topic, at.Writer, key, sightings(rows))
		}}
	case "seek":
		t := drawTime(rng, p.Steps-rng.IntN(500))
		args := []string{name, "--topic", at.Topic.String(), "--queue", at.name(), "--time", t.Format(time.RFC3339Nano)}
		return query{args, func(v *window, rows []row) error {
			if rows[0].Offset == nil {
				return m.checkSeek(v, at, t, braid.End)
			}
			return m.checkSeek(v, at, t, *rows[0].Offset)
		}}
	case "groups":
		return query{[]string{name}, checkGroups}
	case "stats":
		return query{[]string{name}, m.checkStats}
	}
	return query{[]string{name}, func(_ *window, rows []row) error { return checkVerified(rows) }}
}

func checkGroups(v *window, rows []row) (err error) {
	var cursors offsets
	for _, r := range rows {
		*cursors.of(r.place()) = *r.Offset
	}
	for w := range writers {
		err = errors.Join(err, v.checkCursors(w, &cursors))
	}
	return err
}

func (m *model) checkStats(v *window, rows []row) (err error) {
	if !rows[0].Healthy {
		return fmt.Errorf("the store is not healthy: %s", rows[0].Health)
	}
	counts := map[string]int{}
	for _, u := range rows[0].Usage {
		counts[u.Topic] = u.Messages
	}
	for t := range topics {
		err = errors.Join(err, m.checkCount(v, t, counts[t.String()]))
	}
	return err
}

func checkVerified(rows []row) error {
	if len(rows) != 1 || !rows[0].OK {
		return fmt.Errorf("verify says %+v", rows)
	}
	return nil
}

// ask makes the nth query.
func (r *run) ask(ctx context.Context, n int) error {
	name := queryNames[n%len(queryNames)]
	if name == "verify" && n/len(queryNames)%8 != 0 { // it costs as much as many others
		name = "read"
	}
	q := r.model.drawQuery(rand.New(rand.NewPCG(r.seed, uint64(n))), name)
	v, rows, err := r.observe(ctx, q.args...)
	defer r.model.release(v)
	if err != nil {
		if name == "read" && strings.Contains(err.Error(), braid.ErrTrimmed.Error()) {
			r.model.count(overtakenReads)
			return nil
		}
		return err
	}
	if err := r.model.locked(func() error { return q.check(v, rows) }); err != nil {
		return fmt.Errorf("store %s: %w", strings.Join(q.args, " "), err)
	}
	r.model.count("store " + name)
	return nil
}

// backUp makes the nth backup, mostly into the last one, and audits it or a store that is restored from it.
func (r *run) backUp(ctx context.Context, n int) error {
	dest, restored := filepath.Join(r.scratch, "backup"), filepath.Join(r.scratch, "restored")
	if n%5 == 0 {
		if err := os.RemoveAll(dest); err != nil {
			return err
		}
	}
	v, _, err := r.observe(ctx, "backup", dest)
	defer r.model.release(v)
	if err != nil {
		return fmt.Errorf("backup %d, in %s: %w", n, dest, err)
	}
	if err := r.verify(ctx, dest); err != nil {
		return fmt.Errorf("backup %d, in %s: %w", n, dest, err)
	}
	work := backups
	if n%3 == 1 {
		if _, err := r.command(ctx, restored, "restore", dest); err != nil {
			return fmt.Errorf("restore backup %d to %s: %w", n, restored, err)
		}
		work, dest = restores, restored
	}
	if _, err := r.model.audit(ctx, dest, v, spotCheck); err != nil {
		return fmt.Errorf("backup %d, in %s: %w", n, dest, err)
	}
	r.model.count(work)
	return os.RemoveAll(restored)
}

func (r *run) verify(ctx context.Context, dir string) error {
	rows, err := r.command(ctx, dir, "verify")
	if err != nil {
		return err
	}
	return checkVerified(rows)
}

// administer changes a setting through the admin socket. The application has to be up, or the command
// would take the writer's lock itself.
func (r *run) administer(ctx context.Context, rng *rand.Rand) error {
	_, err := r.command(ctx, r.dir, "config", "--topic", notes.String(),
		"compression.type="+[]string{"none", "zstd"}[rng.IntN(2)])
	r.model.count(adminCommands)
	return err
}
