package commitlog

// A record's own time takes the shortest of three forms, which its lowest two bits tell apart. Most
// producers give a time of this century, and many give it in whole milliseconds.
const (
	timeInMillis = 0 // 6 bytes: milliseconds since the Unix epoch, until the year 4199
	timeInNanos  = 1 // 8 bytes: nanoseconds since then, until 2116
	timeInFull   = 2 // 13 bytes: this one, seconds i64 and nanoseconds u32

	formBits     = 2
	millisSecEnd = 1 << (48 - formBits) / 1_000
	nanosSecEnd  = 1 << (64 - formBits) / 1_000_000_000
)

var timeBytes = [1 << formBits]int{timeInMillis: 6, timeInNanos: 8, timeInFull: 13}

func (t Time) form() int {
	switch {
	case uint64(t.Sec) < millisSecEnd && t.Nsec%1e6 == 0:
		return timeInMillis
	case uint64(t.Sec) < nanosSecEnd:
		return timeInNanos
	}
	return timeInFull
}

func (t Time) appendTo(b []byte) []byte {
	switch t.form() {
	case timeInMillis:
		n := uint64(t.Sec*1e3+int64(t.Nsec/1e6))<<formBits | timeInMillis
		return le.AppendUint16(le.AppendUint32(b, uint32(n)), uint16(n>>32))
	case timeInNanos:
		return le.AppendUint64(b, uint64(t.Sec*1e9+int64(t.Nsec))<<formBits|timeInNanos)
	}
	return le.AppendUint32(le.AppendUint64(append(b, timeInFull), uint64(t.Sec)), uint32(t.Nsec))
}

// timeAt decodes the time that b starts with, and returns its length, or zero if there is none.
func timeAt(b []byte) (t Time, length int) {
	switch {
	case len(b) >= 6 && b[0]%(1<<formBits) == timeInMillis:
		n := (uint64(le.Uint32(b)) | uint64(le.Uint16(b[4:]))<<32) >> formBits
		return Time{int64(n / 1e3), int32(n%1e3) * 1e6}, 6
	case len(b) >= 8 && b[0]%(1<<formBits) == timeInNanos:
		n := le.Uint64(b) >> formBits
		return Time{int64(n / 1e9), int32(n % 1e9)}, 8
	case len(b) >= 13 && b[0] == timeInFull && le.Uint32(b[9:]) < 1e9:
		return Time{int64(le.Uint64(b[1:])), int32(le.Uint32(b[9:]))}, 13
	}
	return Time{}, 0
}
