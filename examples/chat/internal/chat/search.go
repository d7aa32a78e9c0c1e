package chat

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/braidlog/braid"
)

// Chinese and Japanese put no spaces between words, so each of their characters counts as one.
const unspaced = `\p{Han}\p{Hiragana}\p{Katakana}`

var wordPattern = regexp.MustCompile(`[` + unspaced + `]|[^` + unspaced + `\pP\pS\pZ\pC]+`)

// wordsOf returns the distinct words of a text, in lower case.
func wordsOf(text string) [][]byte {
	words := wordPattern.FindAll([]byte(strings.ToLower(text)), -1)
	slices.SortFunc(words, slices.Compare)
	return slices.CompactFunc(words, slices.Equal)
}

// A Hit is a message that a search has found. If it has been edited, its offset is that of the edit.
type Hit struct {
	Conversation string `json:"conversation"`
	Message
}

// Search returns the newest messages in the user's conversations whose current text has all words of a query.
func (c *Chat) Search(ctx context.Context, user User, query string) ([]Hit, error) {
	hits, words := []Hit{}, wordsOf(query)
	if len(words) == 0 {
		return hits, nil
	}
	for r, err := range c.inbox(user).Lookup(ctx, words, braid.LatestOnly(), braid.Limit(pageSize)) {
		if err != nil {
			return nil, err
		}
		hits = append(hits, Hit{user.nameOf(r.Queue), messageOf(r)})
	}
	return hits, nil
}
