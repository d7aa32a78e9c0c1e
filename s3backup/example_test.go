package s3backup_test

import (
	"context"
	"log"
	"log/slog"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/s3backup"
)

func ExampleFollow() {
	store, err := braid.Open("data", braid.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stopBackup := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := s3backup.Follow(ctx, "data", "s3://my-bucket/orders", s3backup.Options{Logger: slog.Default()}); err != nil {
			slog.Error("the backup has ended", "error", err)
		}
	}()

	// The application runs here.

	if err := store.Close(); err != nil {
		log.Print(err)
	}
	stopBackup() // after Close, so that the backup has the last write
	<-ended
}
