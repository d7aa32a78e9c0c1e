// Package shellword splits and quotes the words of a shell's command line, for completion. It never
// expands or runs anything.
package shellword

import (
	"strings"
	"unicode"
)

// A Quote is the quotation mark that is open at some place in a line, or zero if none is.
type Quote byte

// Split returns the words of a line that is being typed, without their quoting, and the quote that
// is open at its end. There is always a last word, which is empty after a blank.
func Split(line string) (words []string, open Quote) {
	var word strings.Builder
	begun := false
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case open != 0 && Quote(c) == open:
			open = 0
		case c == '\\' && (open == 0 || open == '"' && i+1 < len(line) && strings.ContainsRune(activeInDoubleQuotes, rune(line[i+1]))):
			i++
			if i < len(line) && line[i] != '\n' {
				word.WriteByte(line[i])
				begun = true
			}
		case open == 0 && (c == '\'' || c == '"'):
			open = Quote(c)
			begun = true
		case open == 0 && (c == ' ' || c == '\t' || c == '\n'):
			if begun {
				words = append(words, word.String())
			}
			word.Reset()
			begun = false
		default:
			word.WriteByte(c)
			begun = true
		}
	}
	return append(words, word.String()), open
}

const activeInDoubleQuotes = "$`\"\\"

// Escape spells a text without control characters so that bash takes it literally where a quote is
// open. It leaves that quote open.
func (open Quote) Escape(text string) string {
	var escaped strings.Builder
	for _, r := range text {
		plain := r > unicode.MaxASCII || unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("-_./:=,+@%", r)
		switch {
		case open == '\'' && r == '\'':
			escaped.WriteString(`'\''`)
		case open == '"' && r == '!': // in these quotes, a backslash before it would stay
			escaped.WriteString(`"\!"`)
		case open == '"' && strings.ContainsRune(activeInDoubleQuotes, r), open == 0 && !plain:
			escaped.WriteString(`\` + string(r))
		default:
			escaped.WriteRune(r)
		}
	}
	return escaped.String()
}

// Replacement is Escape for the text that readline puts in place of a word. If that starts with the open
// quote's mark, readline drops the one that was typed, and if it ends with it, adds none to close it.
func (open Quote) Replacement(text string) string {
	escaped, mark := open.Escape(text), string(rune(open))
	if strings.HasPrefix(escaped, mark) {
		escaped = mark + escaped
	}
	if strings.HasSuffix(escaped, mark) {
		escaped += mark
	}
	return escaped
}
