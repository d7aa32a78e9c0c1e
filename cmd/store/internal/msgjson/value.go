package msgjson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// A value is a part of an object that has passed checkSyntax, so walking it needs no more checks.
// Package json cannot do the walking: it hides repeated names and replaces lone surrogates.
type value struct {
	text []byte // without blanks around it
	at   int    // where it starts in the object
}

func (v value) isNull() bool   { return v.text[0] == 'n' }
func (v value) isString() bool { return v.text[0] == '"' }
func (v value) isArray() bool  { return v.text[0] == '[' }
func (v value) isObject() bool { return v.text[0] == '{' }
func (v value) isNumber() bool { return v.text[0] == '-' || '0' <= v.text[0] && v.text[0] <= '9' }

// wrongType returns the error for a value that is not what it should be.
func (v value) wrongType(want string) error {
	got := fmt.Sprintf("%.40s", v.text)
	switch {
	case v.isArray():
		got = "an array"
	case v.isObject():
		got = "an object"
	}
	return fmt.Errorf("it must be %s, not %s", want, got)
}

// elements yields what an array holds, or an object's names and values in turn.
func (v value) elements() iter.Seq[value] {
	return func(yield func(value) bool) {
		for i := 1; i < len(v.text)-1; {
			if strings.IndexByte(" \t\r\n,:", v.text[i]) >= 0 {
				i++
				continue
			}
			size := valueSize(v.text[i:])
			if !yield(value{v.text[i : i+size], v.at + i}) {
				return
			}
			i += size
		}
	}
}

// members yields an object's names and values.
func (v value) members() iter.Seq2[value, value] {
	return func(yield func(name, v value) bool) {
		var name value
		for element := range v.elements() {
			if name.text == nil {
				name = element
				continue
			}
			if !yield(name, element) {
				return
			}
			name = value{}
		}
	}
}

// valueSize returns the length of the value that starts text, inside some array or object.
func valueSize(text []byte) int {
	if strings.IndexByte(`"[{`, text[0]) < 0 {
		return bytes.IndexAny(text, " \t\r\n,]}")
	}
	for i, depth := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
		if depth == 0 {
			return i + 1
		}
	}
}

// unquote returns a string's content, which is not nil and may share its bytes.
func (v value) unquote() ([]byte, error) {
	if !v.isString() {
		return nil, v.wrongType("a string")
	}
	content := v.text[1 : len(v.text)-1]
	if bytes.IndexByte(content, '\\') < 0 {
		return content, nil
	}
	if err := checkSurrogates(content); err != nil {
		return nil, err
	}
	var s string
	err := json.Unmarshal(v.text, &s)
	return []byte(s), err
}

// checkSurrogates refuses an escape that is half of a character.
func checkSurrogates(content []byte) error {
	const escapeSize = len(`\u0000`)
	escapeAt := func(i int) rune {
		if !bytes.HasPrefix(content[i:], []byte(`\u`)) {
			return 0
		}
		code, _ := strconv.ParseUint(string(content[i+2:i+escapeSize]), 16, 16) // the syntax is checked
		return rune(code)
	}
	for i := 0; i < len(content); i++ {
		if content[i] != '\\' {
			continue
		}
		if r := escapeAt(i); utf16.IsSurrogate(r) {
			if utf16.DecodeRune(r, escapeAt(i+escapeSize)) == utf8.RuneError {
				return fmt.Errorf("%s is half of a surrogate pair, and no character; "+
					"put binary data in a field that ends in _base64", content[i:i+escapeSize])
			}
			i += escapeSize
		}
		i++
	}
	return nil
}

// label reads a name or a key: a string, or a whole number as its digits. Null is nil.
func (v value) label() ([]byte, error) {
	switch {
	case v.isNull():
		return nil, nil
	case v.isString():
		return v.unquote()
	case !v.isNumber():
		return nil, v.wrongType("a string or a whole number")
	case bytes.ContainsAny(v.text, ".eE"):
		return nil, fmt.Errorf("the number %.40s has more than one spelling; write it as a string", v.text)
	}
	return v.text, nil
}

// content reads a body or a header's value: a string, or anything else as its JSON text. That has
// no blanks, so that the layout of the input does not matter. Null is nil.
func (v value) content() ([]byte, error) {
	switch {
	case v.isNull():
		return nil, nil
	case v.isString():
		return v.unquote()
	}
	var compact bytes.Buffer
	err := json.Compact(&compact, v.text)
	return compact.Bytes(), err
}

// binary reads a string of base64. Null is nil.
func (v value) binary() ([]byte, error) {
	if v.isNull() {
		return nil, nil
	}
	text, err := v.unquote()
	if err != nil {
		return nil, err
	}
	return DecodeBase64(text)
}

// DecodeBase64 reads either alphabet of base64, with or without padding. The result is not nil.
func DecodeBase64(text []byte) ([]byte, error) {
	encoding := base64.RawStdEncoding
	if bytes.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	decoded, err := encoding.AppendDecode([]byte{}, bytes.TrimRight(text, "=\r\n"))
	var corrupt base64.CorruptInputError
	if errors.As(err, &corrupt) {
		return nil, fmt.Errorf("it is not base64: see its character %d", int64(corrupt)+1)
	}
	return decoded, err
}
