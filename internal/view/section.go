package view

import "errors"

// A Section is a run of bytes in memory or in a view file, so that one piece of code can search
// either. Bytes in a file are checked as they are read.
//
// It is four words, which is the most that the compiler keeps in registers.
type Section struct {
	reader *reader // nil in memory
	bytes  []byte  // in a file, its capacity reaches to the end of the mapping
}

// start returns where the section lies in its file.
func (s Section) start() int64 { return int64(cap(s.reader.data) - cap(s.bytes)) }

// InMemory returns a Section of bytes that will not change.
func InMemory(b []byte) Section { return Section{bytes: b} }

// Len returns the section's length in bytes.
func (s Section) Len() int64 { return int64(len(s.bytes)) }

// Malformed returns the error for a section that passes its checksums and still makes no sense.
func (s Section) Malformed() error {
	const reason = "the contents do not fit their own description"
	if s.reader == nil {
		return errors.Join(ErrDamaged, errors.New(reason))
	}
	return s.reader.damage(s.start(), reason)
}

func (s Section) holds(offset, length int64) bool {
	return offset >= 0 && length >= 0 && length <= s.Len()-offset
}

// Slice returns a part of the section without reading it.
func (s Section) Slice(offset, length int64) (Section, error) {
	if !s.holds(offset, length) {
		return Section{}, s.Malformed()
	}
	return Section{s.reader, s.bytes[offset : offset+length]}, nil
}

// Read returns checked bytes, which are valid while the file is pinned.
func (s Section) Read(offset, length int64) ([]byte, error) {
	if !s.holds(offset, length) {
		return nil, s.Malformed()
	}
	if s.reader.checks() {
		if err := s.reader.check(s.start()+offset, length); err != nil {
			return nil, err
		}
	}
	return s.bytes[offset : offset+length], nil
}

// Checked returns a part of the section that has been checked, so that reading from it costs nothing more. Like the
// bytes that Read returns, it serves one query.
func (s Section) Checked(offset, length int64) (Section, error) {
	b, err := s.Read(offset, length)
	if err != nil || s.reader == nil {
		return InMemory(b), err
	}
	return Section{&s.reader.checked, b}, nil
}

// markDense says that every query reads some of the bytes from an offset to the end of the file.
func (s Section) markDense(offset int64) {
	if s.reader != nil && s.holds(offset, 0) {
		s.reader.denseFrom.Store(s.start() + offset)
	}
}

// Touch starts to bring a part of the section to the processor, for a Read that is to come.
func (s Section) Touch(offset, length int64) {
	if s.reader.checks() && s.holds(offset, length) {
		s.reader.touch(s.start()+offset, length)
	}
}

// Peek returns unchecked bytes, or nil if the section does not reach that far. They may steer a search
// whose answer checked bytes then prove.
func (s Section) Peek(offset, length int64) []byte {
	if !s.holds(offset, length) {
		return nil
	}
	if s.reader.checks() && length > 0 {
		s.reader.load(s.start()+offset, length)
	}
	return s.bytes[offset : offset+length]
}

// CutTail reads the last bytes of the section, and returns them with what comes before.
func (s Section) CutTail(length int64) (rest Section, tail []byte, err error) {
	if tail, err = s.Read(s.Len()-length, length); err != nil {
		return Section{}, nil, err
	}
	s.bytes = s.bytes[:s.Len()-length]
	return s, tail, nil
}

// Search returns the first of the items from..to-1, each width bytes long, for which reached is
// true, or to. Once true, reached must stay true for later items.
func (s Section) Search(width, from, to int64, reached func(item []byte) bool) (int64, error) {
	for from < to {
		middle := from + (to-from)/2
		item, err := s.Read(middle*width, width)
		if err != nil {
			return 0, err
		}
		if reached(item) {
			to = middle
		} else {
			from = middle + 1
		}
	}
	return from, nil
}

// Guess is a Search of the whole section by unchecked bytes, so the caller has to prove its answer by checked ones.
func (s Section) Guess(width int64, reached func(item []byte) bool) int64 {
	from, to := int64(0), s.Len()/width
	for from < to {
		middle := from + (to-from)/2
		if reached(s.Peek(middle*width, width)) {
			to = middle
		} else {
			from = middle + 1
		}
	}
	return from
}
