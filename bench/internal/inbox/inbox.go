// Package inbox times one user's inbox in Braid and in SQLite: its first page, a sync with nothing new and a sync with
// many changes. Each store is loaded twice, and the second time the other users have a tenth of the traffic. The
// package also times a page of keys among many and among few.
//
// The stores are warm and take no writes while they are timed. Every answer is compared, outside the timed part, with
// the one that the history implies.
package inbox

import (
	"context"
	"errors"
	"fmt"
	"log"
	"regexp"
	"slices"
	"time"

	"github.com/braidlog/braid/bench/internal/harness"
	"github.com/braidlog/braid/bench/internal/report"
)

// The names of the study and of its rows.
const (
	Name        = "inbox"
	ListName    = Name + "/first-page"
	NothingName = Name + "/sync-nothing"
	ChangesName = Name + "/sync-changes"
	KeysName    = Name + "/page-of-keys"
)

// Names lists the rows.
var Names = []string{ListName, NothingName, ChangesName, KeysName}

const (
	// growth is how many times as much the other users write in the larger store.
	growth      = 10
	pageLength  = 20
	batchLength = 1000
)

// ctx is the context of every call. Nothing cancels the study but the end of the process.
var ctx = context.Background()

// Orders say how to run the study.
type Orders struct {
	Messages    int // in the larger store
	Runs        int
	Seed        uint64
	Only        *regexp.Regexp // chooses the rows by their names
	SQLite      bool           // takes part
	TextPath    string         // see harness.ReadText
	QuietPeriod time.Duration  // see harness.AwaitQuiet
	Dir         string         // for the stores; the caller removes it
	Keep        string         // if not empty, a directory in which the stores are kept for later runs
	Profiler    *harness.Profiler
	Progress    *log.Logger
}

// A Row is what has been measured of one call.
type Row struct {
	Name          string
	Braid, SQLite Timing
	// Lead is how many times as fast as SQLite Braid is in the larger store, or zero if SQLite has not taken part.
	Lead float64
}

// A Timing has the seconds that a call takes in the larger store and in the smaller.
type Timing struct {
	Large, Small float64
	// Keeps is the share of its rate that the call keeps in the larger.
	Keeps float64
}

func timingOf(large, small report.Samples) Timing {
	return Timing{large.Median(), small.Median(), medianRatio(small, large)}
}

// Chosen reports whether a pattern matches any row.
func Chosen(only *regexp.Regexp) bool { return slices.ContainsFunc(Names, only.MatchString) }

// Run loads the stores and times the chosen rows. It returns those that were completed, even with an error.
func Run(o Orders) (rows []Row, _ error) {
	text, err := harness.ReadText(o.TextPath, o.Messages, false)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc([]string{ListName, NothingName, ChangesName}, o.Only.MatchString) {
		if rows, err = timeInbox(&o, text); err != nil {
			return rows, err
		}
	}
	if !o.Only.MatchString(KeysName) {
		return rows, nil
	}
	row, err := timeKeys(&o, text)
	if err != nil {
		return rows, err
	}
	return append(rows, row), nil
}

// A subject is an open store with a history in it.
type subject struct {
	store
	*history
	tokens
	name   string
	answer []item
}

func openSubject(o *Orders, c contender, h *history) (*subject, error) {
	s := &subject{history: h, name: fmt.Sprintf("%s-%d-%d", c.name, h.own.messages, h.others.messages)}
	dir, t, err := loadOnce(o, s.name, func(dir string) (tokens, error) { return c.load(dir, h, o.QuietPeriod) })
	if err != nil {
		return nil, err
	}
	s.tokens = t
	s.store, err = c.open(dir)
	return s, err
}

// call times a row's call, and checks the answer.
func (s *subject) call(row string) (elapsed time.Duration, err error) {
	var want []item
	start := time.Now()
	switch row {
	case ListName:
		want = s.page
		s.answer, err = s.list(s.answer[:0])
	case NothingName:
		s.answer, _, err = s.sync(s.answer[:0], s.UpToDate, s.changes)
	case ChangesName:
		want = s.synced
		s.answer, _, err = s.sync(s.answer[:0], s.Behind, s.changes)
	}
	elapsed = time.Since(start)
	if err != nil {
		return 0, err
	}
	return elapsed, checkItems(s.answer, want)
}

// checkNextToken checks that nothing follows the token which the longer sync returns.
func (s *subject) checkNextToken() error {
	_, next, err := s.sync(nil, s.Behind, s.changes)
	if err != nil {
		return err
	}
	more, _, err := s.sync(nil, next, s.changes)
	return errors.Join(err, checkItems(more, nil))
}

func timeInbox(o *Orders, text *harness.Text) (rows []Row, err error) {
	contenders := []contender{{"Braid", loadBraid, openBraid}}
	if o.SQLite {
		contenders = append(contenders, contender{"SQLite", loadSQLite, openSQLite})
	}
	full := sizeOf(o.Messages)
	var subjects []*subject
	for _, c := range contenders {
		for _, size := range []size{full, full.quieter()} {
			s, openErr := openSubject(o, c, newHistory(size, o.Seed, text))
			if openErr != nil {
				return nil, openErr
			}
			defer func() { err = errors.Join(err, s.Close()) }()
			if err := s.checkNextToken(); err != nil {
				return nil, fmt.Errorf("%s: %w", s.name, err)
			}
			subjects = append(subjects, s)
		}
	}
	for _, name := range []string{ListName, NothingName, ChangesName} {
		if !o.Only.MatchString(name) {
			continue
		}
		row, err := timeRow(o, name, subjects)
		if err != nil {
			return rows, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// timeRow is given Braid's larger and smaller store, and then SQLite's if that takes part.
func timeRow(o *Orders, name string, subjects []*subject) (Row, error) {
	var calls []timedCall
	for _, s := range subjects {
		calls = append(calls, timedCall{s.name, func() (time.Duration, error) { return s.call(name) }})
	}
	seconds, err := takeTurns(o, name, calls)
	if err != nil {
		return Row{}, err
	}
	row := Row{Name: name, Braid: timingOf(seconds[0], seconds[1])}
	if o.SQLite {
		row.SQLite = timingOf(seconds[2], seconds[3])
		row.Lead = medianRatio(seconds[2], seconds[0])
	}
	return row, nil
}

// Table lays out some rows.
func Table(rows []Row) [][]string {
	table := [][]string{{
		"Inbox: µs a call", "Braid", "in the smaller store", "rate kept", "SQLite", "in the smaller store", "rate kept",
		"Braid's lead",
	}}
	for _, r := range rows {
		lead := ""
		if r.Lead > 0 {
			lead = fmt.Sprintf("%.2f", report.RoundDown(r.Lead))
		}
		table = append(table, slices.Concat([]string{r.Name}, r.Braid.cells(), r.SQLite.cells(), []string{lead}))
	}
	return table
}

func (t Timing) cells() []string {
	if t == (Timing{}) {
		return make([]string, 3)
	}
	return []string{
		report.FormatValue(t.Large * 1e6), report.FormatValue(t.Small * 1e6),
		fmt.Sprintf("%.0f%%", 100*report.RoundDown(t.Keeps)),
	}
}
