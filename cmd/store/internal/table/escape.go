package table

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape returns text that is safe to show on one line of a terminal. Control characters, those
// that change the direction of writing, line separators and bytes that are not UTF-8 become escapes
// as in Go: \n, \x1b, \u202e. Escaping twice changes nothing more.
func Escape(text string) string {
	var escaped strings.Builder
	copied := 0
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRuneInString(text[i:])
		if broken := r == utf8.RuneError && size == 1; broken || isUnsafe(r) {
			escaped.WriteString(text[copied:i])
			if broken {
				fmt.Fprintf(&escaped, `\x%02x`, text[i])
			} else {
				escaped.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
			}
			copied = i + size
		}
		i += size
	}
	if copied == 0 {
		return text
	}
	return escaped.String() + text[copied:]
}

func isUnsafe(r rune) bool {
	if r <= unicode.MaxLatin1 {
		return unicode.IsControl(r)
	}
	return unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
