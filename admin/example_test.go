//go:build unix

package admin_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/admin"
)

func ExampleListen() {
	dir, err := os.MkdirTemp("", "braid")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // an example
	store, err := braid.Open(dir, braid.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer store.Close() //nolint:errcheck // an example

	srv, err := admin.Listen(store)
	if err != nil {
		log.Panic(err)
	}
	defer srv.Close() //nolint:errcheck // an example

	// From here on, "store config --dir DIR retention.ms=86400000" works through this socket.
	socket, err := os.Stat(filepath.Join(dir, "admin", "socket"))
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(socket.Mode())
	// Output: Srw-------
}
