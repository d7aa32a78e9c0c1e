package command

import (
	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/internal/engine/dedupe"
)

// A Builder collects a command whose size is not known in advance. A record takes some 200 bytes however small its
// message is, and a slice that grows leaves several times its size as garbage. So a Builder keeps only the last
// keptRecords records as they are, and the earlier ones encoded. The zero value is empty.
type Builder struct {
	parts   [][]byte // encoded commands
	inParts int      // how many records those have
	last    Command
}

// Len returns the number of records and deletions.
func (b *Builder) Len() int { return b.records() + len(b.last.Deletions) }

func (b *Builder) records() int { return b.inParts + len(b.last.Records) }

// Add appends a record with its options.
func (b *Builder) Add(r commitlog.Record, t WriteOptions) {
	if len(b.last.Records) >= keptRecords {
		b.encodeLast()
	}
	b.last.Add(r, t)
}

func (b *Builder) encodeLast() {
	part := Command{Records: b.last.Records, Options: b.last.Options}
	b.parts = append(b.parts, part.Encode())
	b.inParts += len(part.Records)
	key, deletions := b.last.Key, b.last.Deletions
	b.last.Reset()
	b.last.Key = key
	b.last.Deletions = deletions
}

// Delete appends a deletion.
func (b *Builder) Delete(d Deletion) {
	d.After = b.records()
	b.last.Deletions = append(b.last.Deletions, d)
}

// SetKey sets the Key of the command.
func (b *Builder) SetKey(key dedupe.Key) { b.last.Key = key }

// Reset empties the builder for reuse.
func (b *Builder) Reset() {
	b.parts = nil
	b.inParts = 0
	b.last.Reset()
}

// Command returns the command, which is valid until the builder changes.
func (b *Builder) Command() (*Command, error) {
	if len(b.parts) == 0 {
		return &b.last, nil
	}
	return b.join()
}

func (b *Builder) join() (*Command, error) {
	c := &Command{Key: b.last.Key, Deletions: b.last.Deletions}
	c.reserve(b.records())
	for _, part := range b.parts {
		if err := c.appendEncoded(part); err != nil {
			return nil, err
		}
	}
	for i := range b.last.Records {
		c.Add(b.last.Records[i], *b.last.optionsOf(i))
	}
	return c, nil
}
