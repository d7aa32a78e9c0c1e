package symbols

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

var alphabets = map[string]string{
	"Latin":    "abcdefghijklmnopqrstuvwxyz",
	"Cyrillic": "абвгдежзийклмнопрстуфхцчшщыэюя",
	"CJK":      "的一是不了人我在有他这为之大来以个中上们到说国和地也子时道出而要于就下得可你年生",
	"binary":   "\x00\x01\x02\x7f",
}

// messages returns lines of made-up words, whose frequencies follow Zipf's law.
func messages(alphabet string, count int) [][]byte {
	rng := rand.New(rand.NewPCG(1, 2))
	letters := strings.Split(alphabet, "")
	words := make([]string, 5000)
	for i := range words {
		for range 1 + rng.IntN(7) {
			words[i] += letters[rng.IntN(len(letters))]
		}
	}
	rank := rand.NewZipf(rng, 1.2, 2, uint64(len(words)-1))
	lines := make([][]byte, count)
	for i := range lines {
		for range rng.IntN(20) {
			lines[i] = append(lines[i], words[rank.Uint64()]+" "...)
		}
	}
	return lines
}

func randomMessages(count, size int) [][]byte {
	source := rand.NewChaCha8([32]byte{1})
	lines := make([][]byte, count)
	for i := range lines {
		lines[i] = make([]byte, size)
		_, _ = source.Read(lines[i]) // It never fails.
	}
	return lines
}

func train(t testing.TB, samples [][]byte, totalBytes int64) *Table {
	t.Helper()
	table := Train(samples, totalBytes, nil)
	if table == nil {
		t.Fatal("Train found no table")
	}
	return table
}

// roundTrip encodes with a table and decodes with its stored form. It returns the ratio of text to code.
func roundTrip(t *testing.T, table *Table, lines [][]byte) float64 {
	t.Helper()
	stored := table.AppendTo([]byte("x"))[1:]
	parsed, err := Parse(stored)
	if err != nil {
		t.Fatal(err)
	}
	clear(stored)
	encoder := table.Encoder()
	var textBytes, codeBytes int
	for _, line := range lines {
		code := encoder.Append([]byte("x"), line)[1:]
		text, err := parsed.Decode([]byte("x"), code)
		if err != nil || string(text) != "x"+string(line) {
			t.Fatalf("x and %q came back as %q, %v", line, text, err)
		}
		textBytes += len(line)
		codeBytes += len(code)
	}
	return float64(textBytes) / float64(codeBytes)
}

func TestUnseenMessagesShrinkAndComeBack(t *testing.T) {
	for name, alphabet := range alphabets {
		t.Run(name, func(t *testing.T) {
			lines := messages(alphabet, 6000)
			table := train(t, lines[:4000], 1<<30)
			if ratio := roundTrip(t, table, lines[4000:]); ratio < 2.5 {
				t.Errorf("the ratio is %.2f", ratio)
			}
			roundTrip(t, table, randomMessages(100, 101))
			roundTrip(t, table, [][]byte{nil, {0}, {0, 0}, {255}, bytes.Join(lines, nil)})
		})
	}
}

func TestEncoderTakesTheLongestText(t *testing.T) {
	lines := messages(alphabets["binary"], 2000)
	table := train(t, lines, 1<<30)
	encoder := table.Encoder()
	for text := bytes.Join(lines[:20], nil); len(text) > 0; text = text[1:] {
		want := int(text[0])
		for number := range table.texts {
			if table.lengths[number] > table.lengths[want] && bytes.HasPrefix(text, table.text(number)) {
				want = number
			}
		}
		if got, _ := encoder.longest(text); got != want {
			t.Fatalf("the encoder took %q and not %q", table.text(got), table.text(want))
		}
	}
}

func TestEverySymbolIsPartOfOneSample(t *testing.T) {
	samples := messages(alphabets["Cyrillic"], 500)
	table := train(t, samples, 1<<30)
	all := bytes.Join(samples, []byte{0xff})
	for number := literals; number < len(table.texts); number++ {
		symbol := table.text(number)
		if bytes.IndexByte(symbol, 0xff) >= 0 || !bytes.Contains(all, symbol) {
			t.Errorf("no sample has %q", symbol)
		}
	}
}

func TestTrainIsDeterministic(t *testing.T) {
	samples := messages(alphabets["Latin"], 4000)
	if !bytes.Equal(train(t, samples, 1<<30).AppendTo(nil), train(t, samples, 1<<30).AppendTo(nil)) {
		t.Error("two tables of the same samples differ")
	}
}

func TestLittleDataGetsFewSymbols(t *testing.T) {
	samples := messages(alphabets["Latin"], 200)
	total := len(bytes.Join(samples, nil))
	small := len(train(t, samples, int64(total)).AppendTo(nil))
	large := len(train(t, samples, 1<<30).AppendTo(nil))
	if small >= large || small > total/4 {
		t.Errorf("the table for %d bytes takes %d, and the one for a GiB %d", total, small, large)
	}
}

func TestNoTableWhereItWouldNotGain(t *testing.T) {
	text := messages(alphabets["Latin"], 200)
	for name, c := range map[string]struct {
		samples    [][]byte
		totalBytes int64
	}{
		"no samples":          {nil, 1 << 30},
		"empty samples":       {[][]byte{nil, {}}, 1 << 30},
		"single bytes":        {[][]byte{{1}, {1}, {1}}, 1 << 30},
		"no data":             {text, 0},
		"one short line":      {[][]byte{[]byte("hello, hello")}, 12},
		"random bytes":        {randomMessages(2000, 128), 1 << 30},
		"mostly random bytes": {append(randomMessages(2000, 128), text...), 1 << 30},
	} {
		if Train(c.samples, c.totalBytes, nil) != nil {
			t.Errorf("%s: Train returned a table", name)
		}
	}
	if !looksRandom(randomMessages(2000, 128)) {
		t.Error("random bytes are trained on in full")
	}
}

func TestDecodeStaysWithinAnExactCapacity(t *testing.T) {
	lines := messages(alphabets["Latin"], 200)
	table := train(t, lines, 1<<30)
	encoder := table.Encoder()
	for _, line := range lines {
		code := encoder.Append(nil, line)
		buffer := make([]byte, len(line))
		text, err := table.Decode(buffer[:0], code)
		if err != nil || !bytes.Equal(buffer, line) || cap(text) != len(line) {
			t.Fatalf("%q left %q in the buffer, with a capacity of %d: %v", line, buffer, cap(text), err)
		}
	}
}

// The stored form and the code are part of the format on disk.
const storedForm = "\x03\x00" + "\x01ab" + "\x21cd" + "\x10x"

func TestStoredFormAndCode(t *testing.T) {
	table, err := Parse([]byte(storedForm))
	if err != nil {
		t.Fatal(err)
	}
	got := table.Encoder().Append(nil, []byte("abcdabcax"))
	if want := []byte{0x01, 0x01, 0x10, 'c', 0x20, 0x10}; !bytes.Equal(got, want) {
		t.Errorf("the code is %x, want %x", got, want)
	}
	for _, code := range []string{"a", "\x03\x01", "a\x10", "\x03\x01\x00", "a\x30\x10", "a\x00\x00a"} {
		for _, room := range []int{0, 100} {
			text, err := table.Decode(make([]byte, 0, room), []byte(code))
			if !errors.Is(err, ErrMalformed) || len(text) > 0 {
				t.Errorf("the code %x gave %q, %v", code, text, err)
			}
		}
	}
}

func TestParseRefusesBadBytes(t *testing.T) {
	bad := []string{
		storedForm + "x",
		"\x01\x0f",
		"\x01\x00\x00a",
		"\x01\x00\x11ab",
		"\x02\x00\x01ab\x10b",
		"\x02\x00\x01ab\x10a",
		"\x02\x00\x01ab\x1fcdefghijklmnopqr",
	}
	for length := range len(storedForm) {
		bad = append(bad, storedForm[:length])
	}
	for _, b := range bad {
		if _, err := Parse([]byte(b)); !errors.Is(err, ErrMalformed) {
			t.Errorf("Parse(%q) returned %v", b, err)
		}
	}
}

func FuzzParseAndDecode(f *testing.F) {
	lines := messages(alphabets["CJK"], 30)
	table := train(f, lines, 1<<20)
	f.Add(table.AppendTo(nil), table.Encoder().Append(nil, slices.Concat(lines[:3]...)))
	f.Add([]byte(storedForm), []byte("abcdabcax"))
	f.Fuzz(func(t *testing.T, stored, code []byte) {
		table, err := Parse(stored)
		if err != nil {
			return
		}
		if again := table.AppendTo(nil); !bytes.Equal(again, stored) {
			t.Fatalf("the table %x is stored again as %x", stored, again)
		}
		text, err := table.Decode(nil, code)
		if err != nil && !errors.Is(err, ErrMalformed) {
			t.Fatal(err)
		}
		roundTrip(t, table, [][]byte{text, code})
	})
}

func BenchmarkTrain(b *testing.B) {
	samples := messages(alphabets["Latin"], 8000)
	for b.Loop() {
		Train(samples, 1<<30, nil)
	}
}

func BenchmarkDecodePage(b *testing.B) {
	lines := messages(alphabets["Latin"], 8000)
	table := train(b, lines, 1<<30)
	encoder := table.Encoder()
	for i, line := range lines {
		lines[i] = encoder.Append(nil, line)
	}
	var page []byte
	for at := 0; b.Loop(); at = (at + 20) % len(lines) {
		page = page[:0]
		for _, code := range lines[at : at+20] {
			page, _ = table.Decode(page, code)
		}
	}
}
