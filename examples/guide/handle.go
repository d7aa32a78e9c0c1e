package main

import (
	"encoding/json"
	"errors"
	"log"
	"net/http"

	"github.com/braidlog/braid"
)

// handle adds a route whose answer is JSON.
func handle(pattern string, answer func(r *http.Request, user string) (any, error)) {
	http.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		user, _, _ := r.BasicAuth() // A real server checks the password.
		if user == "" {
			http.Error(w, "give a user name", http.StatusUnauthorized)
			return
		}
		result, err := answer(r, user)
		switch {
		case errors.Is(err, braid.ErrInvalid):
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, braid.ErrNotFound):
			http.Error(w, "you are not in this room", http.StatusForbidden)
		case err != nil:
			log.Print(err)
			http.Error(w, "try again", http.StatusInternalServerError)
		default:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // This fails only if the client has gone.
		}
	})
}
