// Package s3backup backs a store up to a bucket of S3, or of any server that speaks its protocol, and restores it as it
// was at any moment. Only programs that import it link the client and the age library.
//
// An address is s3://BUCKET/PREFIX. The bucket has to exist, and a prefix holds the backup of one store. The server and
// the credentials come from the standard settings of Amazon's client: AWS_ENDPOINT_URL, AWS_REGION, AWS_ACCESS_KEY_ID,
// AWS_SECRET_ACCESS_KEY, profiles and roles.
//
// [Backup] and [Follow] only read the store's files. So they work beside its writer, in the same process or another,
// and on any node of a cluster, and nothing that the bucket does makes the store wait. They never overwrite an object,
// and any number of them may write to one address. No error and no log line holds a secret.
package s3backup

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/engine"
	"github.com/braidlog/braid/internal/maintenance/archive"
)

// The errors that name a cause. Use errors.Is.
var (
	// ErrDenied says that there are no credentials, or that the server refuses them.
	ErrDenied = archive.ErrDenied
	// ErrNoBucket says that the bucket does not exist.
	ErrNoBucket = archive.ErrNoBucket
	// ErrNoBackup says that the address holds no backup, or only the start of its first.
	ErrNoBackup = archive.ErrNoBackup
	// ErrOtherBackup says that the address holds the backup of another store, or one with other recipients. It matches
	// [braid.ErrInvalid].
	ErrOtherBackup = archive.ErrOtherBackup
	// ErrMissing and ErrAltered say what has become of an object. They match [braid.ErrDamaged].
	ErrMissing = archive.ErrMissing
	ErrAltered = archive.ErrAltered
	// ErrWrongKey says that the backup is encrypted, and to none of the identities.
	ErrWrongKey = archive.ErrWrongKey
	// ErrGap says that what was alive at the time asked for was cleaned before it was sent, or is no longer kept. It
	// matches [braid.ErrInvalid].
	ErrGap = archive.ErrGap
	// ErrAmbiguous says that copies of the store have been written to and backed up side by side, so that
	// [Options.History] has to choose one. It matches [braid.ErrInvalid].
	ErrAmbiguous = archive.ErrAmbiguous
)

// DefaultKeep is how far back a backup reaches unless [Options.Keep] says otherwise.
const DefaultKeep = 7 * 24 * time.Hour

// Options say how to write or read a backup. The zero value keeps a week, and does not encrypt.
type Options struct {
	// Keep is how long each moment stays restorable, by the bucket's clock. The newest state always stays. Give all
	// writers of an address the same, since each deletes by its own.
	Keep time.Duration
	// Recipients are public keys of age, such as "age1…". All that the store holds is encrypted to them before it
	// leaves the machine. An address keeps the recipients that it began with.
	Recipients []string
	// Identities is the text of a file of age's private keys. Only [Restore] needs it, and [Verify] uses it.
	Identities string
	// History is the history to restore, by the name that [List] gives. Empty means the one that was being written at
	// the time asked for.
	History string
	// Logger is told of failures that are retried. Nil discards them.
	Logger *slog.Logger
	// Progress, if set, is told now and then how far a pass has come, in bytes. A call may make several.
	Progress func(done, total int64)
}

func (o *Options) config(dir string) engine.Config {
	return engine.Options[braid.Transaction]{Logger: o.Logger, Progress: o.Progress}.Config(dir)
}

func (o *Options) writer(dir string, bucket archive.Bucket) (*archive.Writer, error) {
	if o.Keep < 0 {
		return nil, errs.Invalidf("the time to keep is negative")
	}
	encrypt, recipients, err := encrypterFor(o.Recipients)
	if err != nil {
		return nil, err
	}
	return archive.NewWriter(archive.Config{
		Store: o.config(dir), Bucket: bucket, Keep: cmp.Or(o.Keep, DefaultKeep),
		Encrypt: encrypt, Recipients: recipients,
	})
}

// writing runs work with a writer of the store in dir.
func (o *Options) writing(ctx context.Context, dir, address string, work func(*archive.Writer) error) error {
	bucket, err := connect(ctx, address)
	if err != nil {
		return err
	}
	w, err := o.writer(dir, bucket)
	if err == nil {
		defer w.Close()
		err = work(w)
	}
	if err != nil {
		return fmt.Errorf("back up %s to %s: %w", dir, address, err)
	}
	return nil
}

// reading runs work on the backup at an address.
func (o *Options) reading(ctx context.Context, verb, address string, work func(archive.Source) error) error {
	bucket, err := connect(ctx, address)
	if err != nil {
		return err
	}
	decrypt, err := decrypterFor(o.Identities)
	if err == nil {
		err = work(archive.Source{Bucket: bucket, Decrypt: decrypt})
	}
	if err != nil {
		return fmt.Errorf("%s %s: %w", verb, address, err)
	}
	return nil
}

// A Report is what [Backup] has sent.
type Report struct {
	Objects, Bytes int64
	LastStoredAt   time.Time // of the last record that the backup has, or zero if it has none
}

// Backup makes or updates the backup of the store in dir, so that it has all that was acknowledged before the call. It
// then deletes the objects that no moment within [Options.Keep] needs. If it is interrupted, the backup is as good as
// it was, and the next call goes on from there.
func Backup(ctx context.Context, dir, address string, opts Options) (report Report, err error) {
	err = opts.writing(ctx, dir, address, func(w *archive.Writer) error {
		err := w.SendAll(ctx)
		sent := w.Report()
		report = Report{sent.Objects, sent.Bytes, timeOf(sent.LastStoredAt)}
		return err
	})
	return report, err
}

// Follow keeps the backup of the store in dir current until ctx ends: a write is in the bucket within two seconds. It
// then takes up to five seconds to send the last writes, and returns nil if it has.
//
// It retries every failure, which [braid.Stats] and the logger show, with these exceptions. It returns at once with
// [ErrOtherBackup], and with [ErrDenied] or [ErrNoBucket] if those come before it has first reached the bucket.
func Follow(ctx context.Context, dir, address string, opts Options) error {
	return opts.writing(ctx, dir, address, func(w *archive.Writer) error { return archive.NewFollower(w).Run(ctx) })
}

// Restore makes a store in dir, which must be missing or empty, from the backup at an address. Unless until is zero, it
// stops after the last write that was stored by then, as [braid.Restore] does. The report's CopiedBytes is what it has
// fetched.
//
// If Restore is interrupted, dir holds either the whole store or none. If none, call Restore again.
func Restore(
	ctx context.Context, address, dir string, until time.Time, opts Options,
) (report braid.CopyReport, err error) {
	stamp := commitlog.Never
	if !until.IsZero() {
		stamp = commitlog.Stamp(until.Sub(time.Unix(0, 0))) // which saturates
	}
	err = opts.reading(ctx, "restore", address, func(s archive.Source) error {
		made, err := s.Restore(ctx, opts.config(dir), opts.History, stamp)
		if err == nil {
			report = braid.CopyReport{
				Segments: made.Segments, Bytes: made.Bytes, CopiedBytes: made.CopiedBytes,
				LastStoredAt: timeOf(made.LastStoredAt), Overdue: made.Overdue,
			}
		}
		return err
	})
	return report, err
}

func timeOf(s commitlog.Stamp) time.Time {
	if s == 0 {
		return time.Time{}
	}
	return s.Time().Std()
}

// A Span is a stretch of time, by the store's clock, in one history of a backup.
type Span struct {
	// History names a line of the store's writes. A restore to an earlier time starts another, once it is written to.
	History string
	// From and To are the first and the last time that can be restored. A time past a history's last span gives its
	// newest state.
	From, To time.Time
	// Gap says that the times between the two cannot be restored.
	Gap bool
	// Bytes is the size of the objects that the span needs, and no earlier span of its history.
	Bytes int64
}

// List returns the spans of the backup at an address: history by history, and the newest last. It needs no identity.
func List(ctx context.Context, address string, opts Options) (spans []Span, err error) {
	err = opts.reading(ctx, "list", address, func(s archive.Source) error {
		found, err := s.List(ctx)
		for _, span := range found {
			spans = append(spans, Span(span))
		}
		return err
	})
	return spans, err
}

// A VerifyReport is what [Verify] found.
type VerifyReport struct {
	Objects   int   // that hold the log
	Bytes     int64 // in them
	Encrypted bool
	Damage    []error // each of which matches [ErrMissing] or [ErrAltered]
}

// Verify checks that the backup at an address lacks no object, and reads each to check its checksum. Given
// [Options.Identities], it decrypts them too. It writes nothing. If it finds damage, it returns the report with an
// error that matches [braid.ErrDamaged]. It cannot tell that the very last objects have been removed.
func Verify(ctx context.Context, address string, opts Options) (report VerifyReport, err error) {
	err = opts.reading(ctx, "verify", address, func(s archive.Source) error {
		found, err := s.Verify(ctx, opts.Progress)
		report = VerifyReport(found)
		return err
	})
	return report, err
}
