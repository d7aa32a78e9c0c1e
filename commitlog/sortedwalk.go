package commitlog

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/braidlog/braid/internal/base/vfs"
)

// A sortedWalk visits the records of a sorted segment in the order of the log. It first checks each part from its
// start to its end, and makes the index of a damaged one again from the blocks that are intact.
type sortedWalk struct {
	*walk
	handles []*handle
	parts   []*part
	loss    *Flaw // the first that may have held records
}

// walkSorted visits what some parts of one sorted segment hold. With complete, it is a flaw if they are not all.
func (w *walk) walkSorted(files []Segment, complete bool) (err error) {
	s := sortedWalk{walk: w}
	defer func() {
		for _, h := range s.handles {
			err = errors.Join(err, h.close())
		}
	}()
	if complete && len(files) < files[0].Parts {
		if err := s.missing(files[0], missingPart); err != nil {
			return err
		}
	}
	for _, name := range files {
		if err := s.addPart(name); err != nil {
			return err
		}
	}
	err = vfs.Guard(func() error { return s.visitAll(files[0]) })
	if fault, ok := errors.AsType[*vfs.Fault](err); ok {
		if damage := w.explainFault(fault, s.handles); damage != nil {
			return damage
		}
	}
	return err
}

func (s *sortedWalk) missing(name Segment, reason string) error {
	f := Flaw{Segment: name, Damage: s.damageAt(name, 0, reason), From: name.End, To: name.End}
	if s.loss == nil {
		s.loss = &f
	}
	return s.report(f)
}

// addPart checks a part, and opens it for visitAll.
func (s *sortedWalk) addPart(name Segment) error {
	file, err := s.fs.Open(s.path(name), vfs.ReadOnly)
	if errors.Is(err, fs.ErrNotExist) {
		return s.missing(name, missingSegment)
	}
	if err != nil {
		return err
	}
	h := &handle{Segment: name, file: file}
	flawed, err := s.check(h)
	if err == nil && flawed {
		err = s.reindex(h)
	} else if err == nil {
		err = s.mapHandle(h, 0)
	}
	if err != nil {
		return errors.Join(err, file.Close())
	}
	s.handles = append(s.handles, h)
	s.parts = append(s.parts, h.part)
	return nil
}

// check reports each flaw of a part, and returns whether there is any.
func (s *sortedWalk) check(h *handle) (flawed bool, _ error) {
	scan := blockScanner{directory: s.directory, segment: h.Segment}
	scan.report = func(f Flaw) error {
		flawed = true
		if scan.lost && s.loss == nil {
			s.loss = &f
		}
		return s.report(f)
	}
	if err := scan.begin(h.file, s.lenient); err != nil {
		return false, err
	}
	for more := true; more; {
		var err error
		if more, err = scan.nextBlock(); err != nil {
			return false, err
		}
	}
	err := scan.checkIndex()
	return flawed, err
}

// reindex opens a damaged part with an index in memory. It maps nothing, so all reads go to the file.
func (s *sortedWalk) reindex(h *handle) (err error) {
	scan := blockScanner{directory: s.directory, segment: h.Segment, report: func(Flaw) error { return nil }}
	if err := scan.begin(h.file, true); err != nil {
		return err
	}
	index := indexBuilder{base: h.Base}
	var keys keyCache
	for blockAt := int64(0); index.Records < maxPartRecords; blockAt = scan.blockAt {
		more, err := scan.nextRecord()
		if err != nil {
			return err
		}
		if !more {
			break
		}
		at := rank{keys.keyOf(s.directory, scan.record.Queue), scan.record.Position}
		if scan.blockAt != blockAt {
			index.addBlock(at, scan.blockAt)
		}
		index.addRecord(at, scan.record.Size)
	}
	f := partFooter{end: h.End, symbolsSum: scan.footer.symbolsSum}
	rebuilt := index.finish(&f, newBlockSeal(s.salt, h.Base, f.symbolsSum), scan.blocksEnd)
	f.placeIndex(scan.blocksEnd)
	h.part = s.newPart(h, f, rebuilt[f.summaryAt-f.fencesAt:])
	h.part.rebuilt = rebuilt
	h.part.table.Store(scan.table)
	return nil
}

// visitAll visits the records. Where any may have been lost, it reports each gap between two of them.
func (s *sortedWalk) visitAll(name Segment) error {
	var reader sortedReader
	if err := reader.scanParts(s.parts, name.Base); err != nil {
		return err
	}
	for reached := name.Base; ; reached = s.record.End() {
		found, err := reader.scanNext(name.End, &s.record)
		if err != nil {
			return err
		}
		if !found {
			return s.reportGap(reached, name.End)
		}
		if err := s.reportGap(reached, s.record.Position); err != nil {
			return err
		}
		if err := s.Record(&s.record); err != nil {
			return err
		}
	}
}

func (s *sortedWalk) reportGap(from, to Position) error {
	if s.loss == nil || from >= to {
		return nil
	}
	return s.report(Flaw{Segment: s.loss.Segment, Damage: s.loss.Damage, From: from, To: to, Repeats: true})
}

// missingParts returns names for the parts that some files of one sorted segment lack.
func missingParts(files []Segment) (missing []Segment) {
	for number := range files[0].Parts {
		if !slices.ContainsFunc(files, func(s Segment) bool { return s.Part == number }) {
			s := files[0]
			s.Part = number
			missing = append(missing, s)
		}
	}
	return missing
}
