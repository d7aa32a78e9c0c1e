package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/cmd/store/internal/importer"
)

var importFormatFlag = valueFlag[string]{"format", "the source's format `F`: rocketmq, kafka or jsonl", parseImportFormat}

var importCommand = &command{
	name:     "import",
	summary:  "Import from Kafka, RocketMQ or JSON Lines, with the source's own offsets",
	synopsis: "--format rocketmq|kafka|jsonl SOURCE",
	details: `SOURCE is a RocketMQ broker's store directory, a Kafka log directory or one partition of it, or a file
of what "store read --json" prints, with - for standard input. It is only read. The store is made if
there is none.

Running an import again goes on where it stopped, and adds nothing twice. Another message at one of
the source's offsets is an error. So is damage, but a torn tail is a warning. A jsonl FILE is checked
first, and with a bad line nothing of it is stored.`,
	examples: []string{
		`store import --dir data --format kafka /var/lib/kafka/data`,
		`store import --dir data --format rocketmq ~/store --json`,
		`store read --dir old --json | store import --dir data --format jsonl -`,
	},
	flags: []flag{
		importFormatFlag,
		topicFlag.described("for jsonl, the topic `T` of messages that name none"),
		queueFlag.described("for jsonl, the queue `Q` of messages that name none; without it, 0"),
	},
	maxArgs: 1,
	run:     runImport,
}

func parseImportFormat(text string) (string, error) {
	switch format := strings.ToLower(text); format {
	case "rocketmq", "kafka", "jsonl":
		return format, nil
	}
	return "", errors.New("it must be rocketmq, kafka or jsonl")
}

func runImport(c *call) error {
	dir, err := c.dir()
	if err != nil {
		return err
	}
	if err := c.require(importFormatFlag); err != nil {
		return err
	}
	if len(c.args) == 0 || c.args[0] == "" {
		return c.usagef("SOURCE is missing")
	}
	path, open := c.args[0], importer.OpenRocketMQ
	switch importFormatFlag.of(c) {
	case "jsonl":
		return c.withInput(path, func(in input) error { return importJSONL(c, in) })
	case "kafka":
		open = importer.OpenKafka
	}
	if c.has(topicFlag) || c.has(queueFlag) {
		return c.usagef("--topic and --queue only fill in what jsonl leaves out; a broker's directory names its own")
	}
	src, err := open(path)
	if err != nil {
		return &failure{exitUsage, err, "Check SOURCE, its permissions and --format."}
	}
	if liesWithin(dir, path) {
		return c.usagef("the store %s lies inside the source %s, which an import never writes to; give another --dir", dir, path)
	}
	return importFrom(c, src, false)
}

// liesWithin reports whether a path, which need not exist, is a directory or lies under it.
func liesWithin(path, directory string) bool {
	outer, statErr := os.Stat(directory)
	path, err := filepath.Abs(path)
	if err != nil || statErr != nil {
		return false // opening them will say why
	}
	for ; ; path = filepath.Dir(path) {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			path = target
		}
		if info, err := os.Stat(path); err == nil && os.SameFile(info, outer) {
			return true
		}
		if path == filepath.Dir(path) {
			return false
		}
	}
}

func importJSONL(c *call, in input) error {
	src := importer.JSONL{Name: in.name, Size: in.size, Defaults: c.messageDefaults()}
	src.Open = func(ctx context.Context, flush func() error) io.Reader {
		if in.file == nil {
			return newFeed(ctx, in, flush)
		}
		// What the file has gained since it was opened would be unchecked, and stays out.
		return newFeed(ctx, io.NewSectionReader(in.file, 0, in.size), nil)
	}
	return importFrom(c, src, in.file != nil)
}

// importFrom runs an import, and prints its summary. With checkFirst, a source that would be
// refused stores nothing. A new store is made only once there is something to write.
func importFrom(c *call, src importer.Source, checkFirst bool) error {
	var (
		s       *braid.Store
		openErr error
	)
	open := func() (*braid.Store, error) {
		s, openErr = c.open(braid.Options{Async: true})
		return s, openErr
	}
	if dir, _ := c.dir(); holdsLog(dir) {
		if _, err := open(); err != nil {
			return err
		}
	}
	var (
		summary importer.Summary
		err     error
	)
	if checkFirst {
		bar := c.startProgress("Checking", bytesOfTotal)
		err = importer.Check(c.ctx, s, src, importer.Options{Progress: bar.update})
		bar.finish()
	}
	if err == nil {
		bar := c.startProgress("Importing", bytesOfTotal)
		opts := importer.Options{Progress: bar.update, Warn: func(text string) { c.warnf("%s", text) }}
		if s == nil {
			summary, err = importer.RunNew(c.ctx, open, src, opts)
		} else {
			summary, err = importer.Run(c.ctx, s, src, opts)
		}
		bar.finish()
	}
	if openErr != nil {
		return openErr // the source is not at fault
	}
	if err != nil {
		err = importStopped(summary.Imported, err)
	}
	if s != nil {
		err = closeStore(s, err)
	}
	if err != nil {
		return err
	}
	return printImport(c, summary)
}

// importStopped adds to an error how much was stored, and what to do next. A bad source is bad
// input: the store is whole.
func importStopped(stored int64, err error) error {
	status, hint := judge(err)
	switch {
	case hint != "":
	case errors.Is(err, importer.ErrDamaged):
		status, hint = exitUsage, "Take a whole copy of the source, from another replica if need be, and import again."
	case errors.Is(err, importer.ErrUnsupported):
		status, hint = exitUsage, "Export those messages with the broker's own consumer, and import them as jsonl."
	case errors.Is(err, braid.ErrConflict):
		status, hint = exitUsage, "Import into another store: an offset is never used twice."
	case errors.Is(err, braid.ErrInvalid):
		hint = "Correct the source and import it again; what is stored is not added twice."
	default:
		hint = "Run the same import again to go on."
	}
	outcome := "No message was stored."
	if stored > 0 {
		outcome = fmt.Sprintf("Stored %s before that.", counted(stored, "message"))
	}
	return &failure{status, err, outcome + " " + hint}
}

func printImport(c *call, summary importer.Summary) error {
	if jsonFlag.on(c) {
		return c.jsonLines().Encode(summary)
	}
	rows := [][]string{{"imported", counted(summary.Imported, "message"), "from " + counted(summary.Queues, "queue")}}
	if summary.Cursors > 0 {
		rows = append(rows, []string{"imported", counted(summary.Cursors, "cursor"), "from consumer offsets"})
	}
	for _, skip := range summary.Skipped {
		rows = append(rows, []string{"skipped", counted(skip.Count, skip.Unit), skip.Text})
	}
	return printAll(c, plainLayout("RESULT", "COUNT", "DETAIL"), rows...)
}
