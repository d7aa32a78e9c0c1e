// Guide is a chat backend on Braid.
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/braidlog/braid"
)

const dir, topic = "data", "chat"

var store *braid.Store

func main() {
	var err error
	store, err = braid.Open(dir, braid.Options{Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	if err := errors.Join(serve(), store.Close()); err != nil {
		log.Fatal(err)
	}
}

// serve answers requests until the process is told to stop.
func serve() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server := &http.Server{Addr: "localhost:8080"}
	failed := make(chan error, 1)
	go func() { failed <- server.ListenAndServe() }()
	log.Print("serving at ", server.Addr)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		stop() // A second signal then ends the process.
		return server.Shutdown(context.Background())
	}
}
