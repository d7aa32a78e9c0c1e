package command

import (
	"encoding/hex"
	"reflect"
	"testing"

	"github.com/braidlog/braid/commitlog"
	"github.com/braidlog/braid/compaction"
	"github.com/braidlog/braid/internal/engine/dedupe"
)

// full has a value in each field that travels.
func full() Command {
	return Command{
		Records: []commitlog.Record{{
			Kind: commitlog.KindMessage, OwnTime: true, Compressed: true, Queue: "t\x00q", Offset: -2, Time: commitlog.Time{Sec: -5, Nsec: 6},
			Key: []byte{}, LookupKeys: [][]byte{[]byte("l"), {}}, Tag: "g", Headers: []commitlog.Header{{Key: "h"}, {Key: "i", Value: []byte{}}},
			Expires: 12, Envelope: []byte("e"), Body: []byte("b"),
		}, {Kind: commitlog.KindCursor}},
		Options: []WriteOptions{{
			Key: dedupe.Key{1}, KeyText: "k", Expect: 3, Expects: true, Skips: true, Due: commitlog.Time{Sec: 7}, Scheduled: true,
			Forward: true, Existing: true, OnKey: KeyAt, Latest: 13, Dies: true,
		}, {}},
		Key:      dedupe.Key{2},
		Resolves: compaction.Ranges{{From: 1, To: 4}}, NotBefore: &commitlog.Time{Sec: 8},
		Txn:      &TxnOp{Kind: commitlog.KindBegin, Name: "n", Timeout: 9, HasResolver: true, Serial: AnySerial},
		Settings: new(commitlog.Position(10)), RollPast: 11,
	}
}

func TestEveryFieldTravels(t *testing.T) {
	c := full()
	// A field that is added to any of these has to be added to the codec, and so to full.
	local := map[string]bool{"Order": true, "Location": true, "StoredAt": true, "KeyIsDedupeKey": true, "Deletions": true, "decoded": true}
	for _, value := range []reflect.Value{reflect.ValueOf(c), reflect.ValueOf(c.Records[0]), reflect.ValueOf(c.Options[0]), reflect.ValueOf(*c.Txn)} {
		for field, v := range value.Fields() {
			if v.IsZero() != local[field.Name] {
				t.Errorf("%s.%s is not covered", value.Type(), field.Name)
			}
		}
	}
	var got Command
	if err := got.Decode(c.Encode()); err != nil || !reflect.DeepEqual(got, c) {
		t.Errorf("got %+v, %v, want %+v", got, err, c)
	}
	// Raft logs on disk hold these bytes, so a change needs a new format version.
	const golden = "04060674007103061802090c0204046c02026704026800026902046504621a000000000000000000000424010000000000000000000000000000006b0602020e00021e041a00000000000000000222020000000000000000000000000000000202080210000220026e120201021416"
	if got := hex.EncodeToString(c.Encode()); got != golden {
		t.Errorf("the encoding has changed to %s", got)
	}
}

func FuzzDecode(f *testing.F) {
	whole := new(full()).Encode()
	for n := 0; n <= len(whole); n += 9 {
		f.Add(whole[n:])
		f.Add(whole[:len(whole)-n])
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var c, again Command
		err := c.Decode(data)
		addsData, scanErr := Scan(data, func(*commitlog.Record) {})
		if (err == nil) != (scanErr == nil) || err == nil && addsData != c.AddsData() {
			t.Fatalf("Decode gives %+v, %v, and Scan %v, %v", c, err, addsData, scanErr)
		}
		if err != nil {
			return
		}
		if err := again.Decode(c.Encode()); err != nil || !reflect.DeepEqual(again, c) {
			t.Fatalf("%+v comes back as %+v, %v", c, again, err)
		}
	})
}

func TestScanAllocatesNothingForEachRecord(t *testing.T) {
	var c Command
	for range 1000 {
		c.Add(commitlog.Record{Kind: commitlog.KindMessage, Queue: "t\x00q", Tag: "tag", Body: []byte("b")}, WriteOptions{})
	}
	encoded := c.Encode()
	allocations := testing.AllocsPerRun(1, func() {
		visited := 0
		addsData, err := Scan(encoded, func(*commitlog.Record) { visited++ })
		if err != nil || !addsData || visited != len(c.Records) {
			t.Errorf("got %v, %v after %d records", addsData, err, visited)
		}
	})
	if allocations > 5 {
		t.Errorf("%v allocations", allocations)
	}
}
