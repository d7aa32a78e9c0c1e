package msgjson

import (
	"fmt"
	"strconv"

	"github.com/braidlog/braid"
)

// readOffset takes decimal digits, in a string too: programs whose numbers are floats quote large ones.
func (d *draft) readOffset(offset **braid.Offset, v value) error {
	if !d.offsets || v.isNull() {
		return nil
	}
	text, err := v.label()
	if err != nil {
		return err
	}
	n, err := strconv.ParseUint(string(text), 10, 63)
	if err != nil || braid.Offset(n) == braid.End {
		return fmt.Errorf("%.80q is not a whole number from 0 to %d", text, braid.End-1)
	}
	*offset = new(braid.Offset(n))
	return nil
}

func (d *draft) readNextOffset(v value) error { return d.readOffset(&d.NextOffset, v) }
