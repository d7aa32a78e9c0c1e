package studies

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/report"
)

const (
	lastMessages = 20
	// Each command runs once on each store for every thousand messages of the smaller, within these bounds.
	leastCommandRuns, mostCommandRuns = 3, 200
)

// overManyQueues is, at the full size, two million messages in a thousand queues.
func overManyQueues(messages int) harness.Shape { return harness.Spread(messages, 1000, lastMessages) }

// A numberedStore is a closed store in which message i is at offset i/queues of queue i%queues.
type numberedStore struct {
	harness.Shape
	dir string
}

// A printed is what the store command prints of a message, or of a place in a queue.
type printed struct {
	Topic, Queue string
	Offset       int
	Key, Body    string
}

func (s numberedStore) message(i int) printed {
	return printed{
		harness.Topic, strconv.Itoa(i % s.Queues), i / s.Queues, fmt.Sprintf("%0*d", harness.KeyBytes, i),
		fmt.Sprintf("%0*d", harness.BodyBytes, i),
	}
}

func (s numberedStore) write(db *braid.Store) error {
	for i := range s.Messages() {
		m := s.message(i)
		_, err := db.Queue(harness.Topic, m.Queue).Append(context.Background(), braid.Message{
			Key: []byte(m.Key), Body: []byte(m.Body), Time: time.Unix(0, harness.TimeOf(i)),
		})
		if err != nil {
			return fmt.Errorf("append: %w", err)
		}
	}
	return nil
}

// commandQuestions each give a command line about message i, and what it must print.
var commandQuestions = []struct {
	name string
	ask  func(s numberedStore, i int) (args []string, want []printed)
}{
	{"get", func(s numberedStore, i int) ([]string, []printed) {
		m := s.message(i)
		return []string{"get", "--key", m.Key}, []printed{m}
	}},
	{"seek", func(s numberedStore, i int) ([]string, []printed) {
		m, at := s.message(i), time.Unix(0, harness.TimeOf(i)).UTC().Format(time.RFC3339Nano)
		return []string{"seek", "--queue", m.Queue, "--time", at}, []printed{
			{Topic: harness.Topic, Queue: m.Queue, Offset: m.Offset},
		}
	}},
	{"read --last 20", func(s numberedStore, i int) (_ []string, want []printed) {
		for offset := s.Depth - lastMessages; offset < s.Depth; offset++ {
			want = append(want, s.message(offset*s.Queues+i%s.Queues))
		}
		return []string{"read", "--queue", want[0].Queue, "--last", strconv.Itoa(lastMessages)}, want
	}},
}

// commandQueries times whole processes of the store command on closed stores of two sizes, which take
// turns. Each asks about a message chosen at random. The files are in memory as far as they fit.
func commandQueries(t *harness.Trial) (figures []Figure, err error) {
	program, err := buildCommand(t.Dir)
	if err != nil {
		return nil, err
	}
	var sizes [2]numberedStore
	for i, times := range []int{1, 10} {
		sized := *t
		sized.Dir = filepath.Join(t.Dir, strconv.Itoa(times))
		sizes[i] = numberedStore{harness.Shape{Queues: t.Data.Queues, Depth: times * t.Data.Depth}, sized.Dir}
		if err := sized.WithBraid(braid.Options{Async: true}, sizes[i].write); err != nil {
			return nil, err
		}
	}
	random := t.Data.Random()
	for _, q := range commandQuestions {
		var ms [2]report.Samples
		for run := range min(max(t.Data.Messages()/1000, leastCommandRuns), mostCommandRuns) {
			for turn := range sizes {
				i := (run + turn) % len(sizes)
				args, want := q.ask(sizes[i], random.IntN(sizes[i].Messages()))
				elapsed, err := timeCommand(program, append(args, "--dir", sizes[i].dir, "--topic", harness.Topic, "--json"), want)
				if err != nil {
					return nil, err
				}
				ms[i] = append(ms[i], elapsed.Seconds()*1000)
			}
		}
		figures = append(figures,
			measured(q.name+", 1× the messages: median, ms", ms[0].Median()),
			measured(q.name+", 10× the messages: median, ms", ms[1].Median()),
			measured(q.name+": 10× over 1×", ms[1].Median()/ms[0].Median()))
	}
	return figures, nil
}

// buildCommand builds the store command into a directory. It does so in the library's module, since this
// one does not list what the command depends on.
func buildCommand(dir string) (program string, err error) {
	root, err := outputOf(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/braidlog/braid"))
	if err != nil {
		return "", fmt.Errorf("find the library, which takes a run from bench/: %w", err)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return "", err
	}
	build := exec.Command("go", "build", "-buildvcs=false", "-o", dir+string(os.PathSeparator), "./cmd/store")
	build.Dir = strings.TrimSpace(string(root))
	_, err = outputOf(build)
	return filepath.Join(dir, "store"), err
}

func outputOf(cmd *exec.Cmd) ([]byte, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, &stderr)
	}
	return out, nil
}

// timeCommand returns how long a process took from its start to its end, if it printed what it should.
func timeCommand(program string, args []string, want []printed) (time.Duration, error) {
	var out []byte
	elapsed, err := harness.Stopwatch(func() (err error) {
		out, err = outputOf(exec.Command(program, args...))
		return err
	})
	if err != nil {
		return 0, err
	}
	var got []printed
	for line := range bytes.Lines(out) {
		var p printed
		if err := json.Unmarshal(line, &p); err != nil {
			return 0, fmt.Errorf("the output of store %q: %w", args, err)
		}
		got = append(got, p)
	}
	if !slices.Equal(got, want) {
		return 0, harness.Wrongf("store %q prints %+v, want %+v", args, got, want)
	}
	return elapsed, nil
}
