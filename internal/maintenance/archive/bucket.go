package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/braidlog/braid/internal/base/errs"
)

// A Bucket is the objects under one prefix of an object store. It is safe for concurrent use. Each call sees the effect
// of those that have returned, and a call that has failed may have taken effect.
type Bucket interface {
	// Put stores an object whole or not at all. It fails with ErrExists if the key is taken. It does not keep body.
	Put(ctx context.Context, key string, body []byte) error
	// Get opens an object, or fails with ErrMissing.
	Get(ctx context.Context, key string) (body io.ReadCloser, size int64, _ error)
	// List returns all objects in the order of their keys, and the time by the bucket's clock at which it began.
	List(ctx context.Context) ([]Object, time.Time, error)
	// Delete removes an object, if it is there.
	Delete(ctx context.Context, key string) error
}

// An Object is an entry of a listing.
type Object struct {
	Key   string
	Bytes int64
	PutAt time.Time // by the bucket's clock
}

// Package s3backup documents what each of these means to a caller.
var (
	ErrExists   = errors.New("the object exists already")
	ErrDenied   = errors.New("the credentials are missing or refused")
	ErrNoBucket = errors.New("the bucket does not exist")
	ErrNoBackup = errors.New("there is no backup at that address")
	ErrMissing  = error(corruption("an object is missing from the backup"))
	ErrAltered  = error(corruption("an object of the backup has been altered"))
	ErrWrongKey = errors.New("no identity decrypts the backup")

	ErrOtherBackup = fmt.Errorf("%w: the address holds another backup", errs.Invalid)
	ErrGap         = fmt.Errorf("%w: the time lies in a gap of the backup", errs.Invalid)
	ErrAmbiguous   = fmt.Errorf("%w: the backup has histories that were written side by side", errs.Invalid)
)

// A corruption matches errs.Damaged, without saying that a store is damaged.
type corruption string

func (c corruption) Error() string { return string(c) }
func (corruption) Unwrap() error   { return errs.Damaged }
