package harness

import (
	"bytes"
	"compress/flate"
	"testing"
)

func TestKeysAreUniqueAndBodiesIncompressible(t *testing.T) {
	d := NewDataset(Shape{Queues: 8, Depth: 500}, 1)
	var packed bytes.Buffer
	packer, err := flate.NewWriter(&packed, flate.BestCompression)
	if err != nil {
		t.Fatal(err)
	}
	keys := map[[KeyBytes]byte]bool{}
	for i := range d.Messages() {
		m := d.Message(i)
		keys[[KeyBytes]byte(m.Key)] = true
		if _, err := packer.Write(m.Body); err != nil {
			t.Fatal(err)
		}
	}
	if err := packer.Close(); err != nil {
		t.Fatal(err)
	}
	if len(keys) != d.Messages() || packed.Len() < d.Messages()*BodyBytes {
		t.Errorf("%d messages have %d keys, and their bodies pack into %d bytes", d.Messages(), len(keys), packed.Len())
	}
}
