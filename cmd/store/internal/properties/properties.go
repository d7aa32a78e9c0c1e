// Package properties reads settings from a file in the style of Kafka's server.properties.
//
// A line is a name and a value, with "=", ":" or blanks between them. The value may be in quotes. A
// comment starts with "#" or ";", or at the start of a line with "!". Unlike in Java, a comment may
// follow a value, which is safe since no value holds those characters. A backslash at the end of a
// line joins the next one to it.
package properties

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/braidlog/braid/cmd/store/internal/textinput"
	"github.com/braidlog/braid/internal/base/errs"
)

const maxFileBytes = 1 << 20

var (
	lineEnd    = regexp.MustCompile(`\r\n|\r|\n`)
	assignment = regexp.MustCompile(`^([^\s=:\[{]+)(?:\s*[=:]\s*|\s+)(.*)$`)
)

// A Property is one assignment.
type Property struct {
	Name, Value string
	Line        int // where it starts, from 1
}

// Read returns the properties in src in their order, repeated names included. It takes any encoding
// that package textinput does. An error about the content matches errs.Invalid.
func Read(src io.Reader) ([]Property, error) {
	text, err := readText(src)
	if err != nil {
		return nil, err
	}
	var all []Property
	lines := lineEnd.Split(text, -1)
	for i := 0; i < len(lines); i++ {
		first := i + 1
		var joined strings.Builder
		part, more := strings.CutSuffix(uncomment(lines[i]), `\`)
		for joined.WriteString(part); more && i+1 < len(lines); joined.WriteString(part) {
			i++
			part, more = strings.CutSuffix(uncomment(lines[i]), `\`)
		}
		if joined.Len() == 0 {
			continue
		}
		parts := assignment.FindStringSubmatch(strings.TrimSpace(joined.String()))
		if parts == nil {
			return nil, fmt.Errorf("line %d: %w", first, errs.Invalidf("%.80q is not NAME=VALUE", joined.String()))
		}
		all = append(all, Property{Name: parts[1], Value: unquote(parts[2]), Line: first})
	}
	return all, nil
}

func readText(src io.Reader) (string, error) {
	decoded, err := textinput.Decode(src, textinput.Syntax)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	switch _, err := io.CopyN(&text, decoded, maxFileBytes+1); {
	case err == nil:
		return "", fmt.Errorf("%w: the settings have more than %d bytes", errs.TooLarge, maxFileBytes)
	case !errors.Is(err, io.EOF):
		return "", err
	}
	return text.String(), nil
}

// uncomment returns a line without its comment and the blanks around what is left.
func uncomment(line string) string {
	if at := strings.IndexAny(line, "#;"); at >= 0 {
		line = line[:at]
	}
	if line = strings.TrimSpace(line); strings.HasPrefix(line, "!") {
		return ""
	}
	return line
}

func unquote(value string) string {
	if last := len(value) - 1; last > 0 && value[0] == value[last] && strings.ContainsAny(value[:1], `"'`) {
		return value[1:last]
	}
	return value
}
