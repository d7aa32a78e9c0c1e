// Package suggest finds what a mistyped word was meant to be.
package suggest

import (
	"fmt"
	"iter"
	"strings"

	"github.com/xrash/smetrics"
)

// longestWord bounds the work, which grows with the product of two words' lengths.
const longestWord = 255

// DidYouMean returns the end of an error message that offers the choice nearest to a word, or nothing if none is
// near. verb formats the choice, as "%q" or "--%s" does.
func DidYouMean(verb, word string, choices iter.Seq[string]) string {
	choice, found := nearest(word, choices)
	if !found {
		return ""
	}
	return "; did you mean " + fmt.Sprintf(verb, choice) + "?"
}

// nearest returns the choice that is the fewest edits from a word, whatever the letter case, or
// false if none is near enough to be worth offering. Of equally near choices it takes the first.
func nearest(word string, choices iter.Seq[string]) (best string, found bool) {
	if word == "" || len(word) > longestWord {
		return "", false
	}
	word = strings.ToLower(word)
	bound := min(len(word)/2, 2+len(word)/8)
	for choice := range choices {
		lower := strings.ToLower(choice)
		edits := smetrics.WagnerFischer(word, lower, 1, 1, 1)
		if strings.HasPrefix(lower, word) || strings.HasPrefix(word, lower) {
			edits = min(edits, 1) // an abbreviation, or a longer form
		}
		if edits <= bound {
			best = choice
			found = true
			bound = edits - 1
		}
	}
	return best, found
}
