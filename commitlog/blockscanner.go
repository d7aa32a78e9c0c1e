package commitlog

import (
	"errors"

	"github.com/braidlog/braid/internal/base/errs"
	"github.com/braidlog/braid/internal/base/symbols"
	"github.com/braidlog/braid/internal/base/vfs"
)

// A blockScanner reads one part from its start to its end, without its index, and finds its way past bad bytes. It
// gives each flaw to report, with no positions. If that returns nil, it goes on.
type blockScanner struct {
	directory *directory
	segment   Segment
	report    func(Flaw) error

	scan  scanner // whose positions are file offsets
	size  int64
	seal  blockSeal
	table *symbols.Table

	footer    partFooter
	hasFooter bool
	lost      bool // some records may have been in bad bytes

	blockAt, nextAt int64 // nextAt is zero once there are no more blocks
	blocksEnd       int64 // where the empty block that ends them lies, or else the last intact one ends
	cursor          blockCursor
	decoder         recordDecoder
	record          Record
}

// flaw reports the bytes between two file offsets.
func (s *blockScanner) flaw(from, to int64, reason string) error {
	from = min(from, s.size)
	end := s.segment.End
	return s.report(Flaw{
		Segment: s.segment, Damage: s.directory.damageAt(s.segment, from, reason),
		Bytes: max(min(to, s.size)-from, 0), From: end, To: end,
	})
}

// begin checks a file's header, footer and symbols, and puts the scanner before the first block.
func (s *blockScanner) begin(file vfs.File, lenient bool) (err error) {
	d := s.directory
	if s.size, err = file.Size(); err != nil {
		return err
	}
	s.scan = scanner{file: file}
	err = d.checkHeader(file, s.segment, lenient)
	if damage, ok := errors.AsType[*errs.Damage](err); ok {
		err = s.flaw(damage.Byte, segmentHeaderBytes, damage.Reason)
	}
	if err != nil {
		return err
	}
	s.footer, err = d.partFooter(s.segment, file, s.size)
	s.hasFooter = err == nil
	if errors.Is(err, errs.Damaged) {
		err = s.flaw(max(s.footer.footerAt, 0), s.size, badPartFooter)
	}
	if err != nil {
		return err
	}
	return s.findSymbols(file)
}

// findSymbols checks both copies of the symbols, and takes either. Without one, no block can be checked.
func (s *blockScanner) findSymbols(file vfs.File) error {
	places := []int64{segmentHeaderBytes}
	if s.hasFooter {
		places = append(places, s.footer.symbolsAt)
	}
	for _, at := range places {
		section, err := s.directory.readSymbols(s.segment, file, at)
		if err != nil && !errors.Is(err, errs.Damaged) {
			return err
		}
		if err != nil || s.hasFooter && section.sum != s.footer.symbolsSum {
			if err := s.flaw(at, at+max(s.footer.symbolsBytes, symbolsHeaderBytes), badSymbols); err != nil {
				return err
			}
			continue
		}
		s.table = section.table
		s.seal = newBlockSeal(s.directory.salt, s.segment.Base, section.sum)
		s.nextAt = segmentHeaderBytes + section.bytes
		s.blocksEnd = s.nextAt
		s.footer.symbolsSum = section.sum
	}
	if s.nextAt != 0 {
		return nil
	}
	s.lost = true
	return s.flaw(segmentHeaderBytes, s.size, "no block can be read without the sorted segment's symbols")
}

// blockAtOffset returns the intact block at a file offset, with numberSlack, or nil if there is none.
func (s *blockScanner) blockAtOffset(at int64) ([]byte, error) {
	b, err := s.scan.bytes(Position(at), int(min(blockHeaderBytes, s.size-at)))
	if err != nil {
		return nil, err
	}
	size, ok := s.seal.size(b, at)
	if !ok {
		return nil, nil
	}
	b, err = s.scan.bytes(Position(at), size+numberSlack)
	if err != nil || len(b) < size || !s.seal.intact(b[:size], at) {
		return nil, err
	}
	return b[:size], nil
}

// nextBlock moves to the next intact block, and reports whether there is one.
func (s *blockScanner) nextBlock() (bool, error) {
	if s.nextAt == 0 {
		return false, nil
	}
	limit := s.size
	if s.hasFooter {
		limit = s.footer.fencesAt
	}
	var block []byte
	expected, at := s.nextAt, s.nextAt
	for ; at+blockHeaderBytes <= limit; at++ {
		var err error
		if block, err = s.blockAtOffset(at); err != nil {
			return false, err
		}
		if block != nil {
			break
		}
	}
	s.nextAt = 0
	if block == nil {
		at = limit
	}
	if block == nil || at > expected {
		isLast := s.hasFooter && expected+blockHeaderBytes == limit // which holds no record
		s.lost = s.lost || !isLast
		if err := s.flaw(expected, at, badBlock); err != nil {
			return false, err
		}
	}
	if len(block) <= blockHeaderBytes {
		return false, nil
	}
	s.blockAt = at
	s.nextAt = at + int64(len(block))
	s.blocksEnd = s.nextAt
	s.cursor.start(block, s.segment.Base)
	return true, nil
}

// nextRecord moves to the next intact record, and reports whether there is one. It is lent until the next call.
func (s *blockScanner) nextRecord() (bool, error) {
	for {
		if s.cursor.step() {
			r := &s.record
			if s.decoder.decode(&s.cursor, s.table, r) == nil && r.Position < s.segment.End {
				r.Size = uint32(r.EncodedBytes())
				return true, nil
			}
			s.cursor.fail()
		}
		if s.cursor.malformed {
			s.cursor.malformed = false
			s.lost = true
			if err := s.flaw(s.blockAt, s.nextAt, errMalformed.Error()); err != nil {
				return false, err
			}
		}
		if more, err := s.nextBlock(); !more {
			return false, err
		}
	}
}

// checkIndex checks all that lies between the blocks and the footer, but for the symbols.
func (s *blockScanner) checkIndex() error {
	if !s.hasFooter {
		return nil
	}
	f := &s.footer
	sections := []struct {
		from, to int64
		sum      uint32
		reason   string
	}{
		{f.fencesAt, f.orderAt, f.fencesSum, badFences},
		{f.summaryAt, f.symbolsAt, f.summarySum, badSummary},
		{f.lifetimesAt, f.footerAt, f.lifetimesSum, badLifetimes},
	}
	for _, section := range sections {
		_, err := s.directory.readSection(s.segment, s.scan.file, section.from, section.to, section.sum, section.reason)
		if errors.Is(err, errs.Damaged) {
			err = s.flaw(section.from, section.to, section.reason)
		}
		if err != nil {
			return err
		}
	}
	return s.checkOrder()
}

func (s *blockScanner) checkOrder() error {
	f := &s.footer
	seal := newBlockSeal(s.directory.salt, s.segment.Base, f.symbolsSum)
	for number := range f.chunks() {
		at := f.orderAt + number*chunkBytes
		size := min(chunkBytes, f.summaryAt-at)
		b, err := s.scan.bytes(Position(at), int(size))
		if err != nil {
			return err
		}
		if int64(len(b)) >= size && size >= chunkHeaderBytes && le.Uint32(b) == chunkSum(seal, number, b[:size]) {
			continue
		}
		if err := s.flaw(at, at+size, badOrder); err != nil {
			return err
		}
	}
	return nil
}
