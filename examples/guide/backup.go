package main

import (
	"net/http"

	"github.com/braidlog/braid"
)

func init() { handle("POST /backup", backup) }

func backup(r *http.Request, _ string) (any, error) {
	_, err := braid.Backup(r.Context(), dir, "backup", braid.Options{})
	return "backed up", err
}
