package s3backup_test

import (
	"context"
	"log"
	"log/slog"
	"os"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/s3backup"
)

// To run this, set BACKUP to an address such as s3://my-bucket/orders, and the AWS_ variables for its server.
func ExampleFollow() {
	address := os.Getenv("BACKUP")
	if address == "" {
		log.Print("set BACKUP to s3://BUCKET/PREFIX")
		return
	}
	store, err := braid.Open("data", braid.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stopBackup := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := s3backup.Follow(ctx, "data", address, s3backup.Options{Logger: slog.Default()}); err != nil {
			slog.Error("the backup has ended", "error", err)
		}
	}()

	// The application runs here.
	if _, err := store.Queue("orders", "eu").Append(ctx, braid.Message{Body: []byte("placed")}); err != nil {
		log.Print(err)
	}

	if err := store.Close(); err != nil {
		log.Print(err)
	}
	stopBackup() // This comes after Close, so that the backup has the last write.
	<-ended
}
