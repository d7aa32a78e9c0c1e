// Package properties reads settings from a file in the style of Kafka's server.properties.
//
// The grammar is Java's, with two additions that are safe because no setting's value holds these characters: a
// comment that starts with "#" or ";" may follow a value, and a value may be in quotes. Entries are parsed one at a
// time, so that an error can name its line and a repeated name is not lost.
package properties

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	java "github.com/magiconair/properties"

	"github.com/braidlog/braid/cmd/store/internal/textinput"
	"github.com/braidlog/braid/internal/base/errs"
)

const maxFileBytes = 1 << 20

var (
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	comment  = regexp.MustCompile(`(?m)[ \t]*(?:[#;].*)?$|^[ \t]*!.*`) // or only the blanks at the end of a line
	entry    = regexp.MustCompile(`(?:.*\\\n)*.*\n`)                   // a line, and those that continue it

	// continuedComment finds what looks like a comment inside quotes, in a line that the next continues. It is part of a
	// value that only Kafka uses, such as a password.
	continuedComment = regexp.MustCompile(`(?m)^([ \t]*[^#;!\s][^#;"\n]*"[^#;\n]*)[#;].*(\\)$`)
)

// A Property is one assignment.
type Property struct {
	Name, Value string
	Line        int // where it starts, from 1
}

// Read returns the properties in src in their order, repeated names included. It takes any encoding
// that package textinput does. An error about the content matches errs.Invalid.
func Read(src io.Reader) ([]Property, error) {
	decoded, err := textinput.Decode(src, textinput.Syntax)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.LimitReader(decoded, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%w: the settings have more than %d bytes", errs.TooLarge, maxFileBytes)
	}
	text := continuedComment.ReplaceAllString(lineEnds.Replace(string(content)), "$1$2")
	text = comment.ReplaceAllString(text, "") + "\n"

	var all []Property
	line := 1
	for _, text := range entry.FindAllString(text, -1) {
		if text != "\n" {
			name, value, ok := parse(text)
			if !ok {
				return nil, fmt.Errorf("line %d: %w", line, errs.Invalidf("%.80q is not NAME=VALUE", strings.TrimSpace(text)))
			}
			all = append(all, Property{Name: name, Value: unquote(value), Line: line})
		}
		line += strings.Count(text, "\n")
	}
	return all, nil
}

// parse parses one entry. It refuses a name alone, which Java takes for an empty value and which would so reset a
// setting, and the lines of INI and JSON files.
func parse(text string) (name, value string, ok bool) {
	loader := java.Loader{Encoding: java.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil || parsed.Len() != 1 {
		return "", "", false
	}
	name = parsed.Keys()[0]
	value, _ = parsed.Get(name)
	alone := value == "" && !strings.ContainsAny(text, "=:")
	return name, value, !alone && !strings.ContainsAny(name, "[{")
}

func unquote(value string) string {
	if last := len(value) - 1; last > 0 && value[0] == value[last] && strings.ContainsAny(value[:1], `"'`) {
		return value[1:last]
	}
	return value
}
