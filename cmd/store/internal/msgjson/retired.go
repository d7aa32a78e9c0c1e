package msgjson

import (
	"encoding/hex"
	"fmt"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/view/retired"
)

// RetiredObjectOf returns the line that gives the next offsets of some deleted queues by the digests of their names.
func RetiredObjectOf(p retired.Part) StateObject {
	line := StateObject{Kind: KindRetired, Key: hex.EncodeToString(p.Key[:]), NextOffsets: map[string]braid.Offset{}}
	for digest, next := range p.Next {
		line.NextOffsets[hex.EncodeToString(digest[:])] = braid.Offset(next)
	}
	return line
}

func readNextOffsets(d *draft, v value) error {
	if !v.isObject() {
		return v.wrongType("an object")
	}
	offsets := map[retired.Digest]commitlog.Offset{}
	for name, member := range v.members() {
		var digest retired.Digest
		if err := readHex(digest[:], name); err != nil {
			return err
		}
		var next *braid.Offset
		if err := d.readOffset(&next, member); err != nil {
			return err
		}
		if next == nil {
			return member.wrongType("an offset for each digest")
		}
		offsets[digest] = max(offsets[digest], commitlog.Offset(*next))
	}
	d.State.Retired.Next = offsets
	return nil
}

// readHex fills some bytes from a string of twice as many hexadecimal digits.
func readHex(into []byte, v value) error {
	text, err := v.label()
	if err != nil {
		return err
	}
	decoded, err := hex.AppendDecode(nil, text)
	if err != nil || len(decoded) != len(into) {
		return fmt.Errorf("%.80q is not %d hexadecimal digits", text, hex.EncodedLen(len(into)))
	}
	copy(into, decoded)
	return nil
}
