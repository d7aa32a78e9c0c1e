package s3backup_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/braidlog/braid/internal/maintenance/archive"
	"github.com/braidlog/braid/internal/testkit/buckettest"
	"github.com/braidlog/braid/s3backup"
)

// TestTheBucketsContractHoldsOnAnyServer holds the bucket in memory, on which the other tests rely, to the same as S3.
func TestTheBucketsContractHoldsOnAnyServer(t *testing.T) {
	t.Run("memory", func(t *testing.T) { testContract(t, buckettest.NewMemory(time.Now), 20) })
	t.Run("client", func(t *testing.T) {
		server := buckettest.Any(t)
		server.Use(t)
		address := buckettest.NewAddress()
		neighbour, err := s3backup.Connect(t.Context(), address+"2")
		check(t, err)
		check(t, neighbour.Put(t.Context(), "key", []byte("of a longer prefix")))
		bucket, err := s3backup.Connect(t.Context(), address+"/")
		check(t, err)
		overAPage := 20
		if server.Memory == nil {
			overAPage = 1010
		}
		testContract(t, bucket, overAPage)
	})
}

func testContract(t *testing.T, bucket archive.Bucket, objects int) {
	ctx := t.Context()
	_, _, err := bucket.Get(ctx, "store")
	wantError(t, err, archive.ErrMissing)
	check(t, bucket.Delete(ctx, "store"))

	var winner atomic.Value
	var putters sync.WaitGroup
	// SeaweedFS admits one waiting put at a time, after ever longer pauses, so an eighth would outwait the client.
	for i := range 4 {
		putters.Go(func() {
			err := bucket.Put(ctx, "store", fmt.Append(nil, i))
			if err == nil && winner.Swap(fmt.Sprint(i)) != nil || err != nil && !errors.Is(err, archive.ErrExists) {
				t.Errorf("a second put of one key has ended with %v", err)
			}
		})
	}
	putters.Wait()
	body, size, err := bucket.Get(ctx, "store")
	check(t, err)
	got, err := io.ReadAll(body)
	check(t, errors.Join(err, body.Close()))
	if string(got) != winner.Load() || size != 1 {
		t.Errorf("the object is %q of %d bytes, and the put that succeeded was of %q", got, size, winner.Load())
	}
	check(t, bucket.Delete(ctx, "store"))

	var keys []string
	for i := range objects {
		keys = append(keys, fmt.Sprintf("%s/%04d", []string{"base", "log"}[i%2], i))
	}
	for some := range slices.Chunk(keys, objects/10) {
		putters.Go(func() {
			for _, key := range some {
				if err := bucket.Put(ctx, key, []byte(key)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	putters.Wait()
	slices.Sort(keys)
	listed, now, err := bucket.List(ctx)
	check(t, err)
	same := func(o archive.Object, key string) bool {
		return o.Key == key && o.Bytes == int64(len(key)) && !o.PutAt.IsZero() && o.PutAt.Before(now.Add(time.Second))
	}
	if !slices.EqualFunc(listed, keys, same) {
		t.Errorf("at %v, the listing has %d objects for %s: %.500s", now, len(listed), strings.Join(keys[:3], " "), fmt.Sprint(listed))
	}
}
