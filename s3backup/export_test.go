package s3backup

import (
	"context"

	"github.com/braidlog/braid/internal/maintenance/archive"
)

// Connect returns the bucket at an address.
func Connect(ctx context.Context, address string) (archive.Bucket, error) {
	return connect(ctx, address)
}
