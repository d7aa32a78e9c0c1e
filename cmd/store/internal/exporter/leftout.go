package exporter

import (
	"fmt"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/msgjson"
	"github.com/braidlog/braid/cmd/store/internal/output"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/command"
	"github.com/braidlog/braid/internal/engine/dedupe"
	"github.com/braidlog/braid/internal/view/pending"
)

// namedTransactions is how many of the open transactions a warning names.
const namedTransactions = 10

// leftOut is what the store holds and an export cannot carry.
type leftOut struct {
	dedupeKeys   int64 // within their windows; the store has most only as digests, with receipts that hold stored times
	transactions int64 // that are open; only their application can end them
	prepared     int64 // the messages in those
	names        []string
}

// noteLeftOut looks at a record that is no message.
func (x *exporter) noteLeftOut(r *commitlog.Record) error {
	switch r.Kind {
	case commitlog.KindReceipt, commitlog.KindCommit, commitlog.KindAbort, commitlog.KindBegin:
	default:
		return nil
	}
	if live, err := x.isLive(r); !live || err != nil {
		return err
	}
	if r.Kind != commitlog.KindBegin {
		x.noteDedupeKey(dedupe.TopicOf(r.Queue), dedupe.Since(r))
		return nil
	}
	t := pending.TransactionOf(r)
	x.leftOut.transactions++
	x.leftOut.prepared += t.Messages
	if len(x.leftOut.names) < namedTransactions {
		x.leftOut.names = append(x.leftOut.names, fmt.Sprintf("%q", t.Name))
	}
	return nil
}

func (x *exporter) noteDedupeKey(topic string, since commitlog.Stamp) {
	if command.WithinWindow(x.store.Views.Load().Settings, command.ClockAt(x.store.Now()), topic, since) {
		x.leftOut.dedupeKeys++
	}
}

// writeWarnings puts each warning in the export too, so that its import repeats them.
func (x *exporter) writeWarnings() error {
	for _, text := range x.leftOut.warnings() {
		x.opts.Warn(text)
		if err := x.out.Encode(msgjson.StateObject{Kind: msgjson.KindWarning, Text: text}); err != nil {
			return err
		}
	}
	return nil
}

func (l *leftOut) warnings() (texts []string) {
	if l.transactions > 0 {
		names := strings.Join(l.names, ", ")
		if l.transactions > namedTransactions {
			names += ` and others that "store pending" lists`
		}
		texts = append(texts, fmt.Sprintf("the export leaves out %s with %s: %s; commit or abort first",
			output.Counted(l.transactions, "open transaction"), output.Counted(l.prepared, "message"), names))
	}
	if l.dedupeKeys > 0 {
		texts = append(texts, fmt.Sprintf("the export leaves out %s of appends, batches and ended transactions; "+
			"a write that is sent again after the import is stored again", output.Counted(l.dedupeKeys, "dedupe key")))
	}
	return texts
}
