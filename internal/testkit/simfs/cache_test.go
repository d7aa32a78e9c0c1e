package simfs_test

import (
	"slices"
	"testing"

	"github.com/braidlog/braid/internal/base/vfs"
	"github.com/braidlog/braid/internal/testkit/simfs"
)

func TestOnlyColdPagesAreReadFromTheDevice(t *testing.T) {
	const page = vfs.PageBytes
	disk := simfs.New(1, 512)
	var reads []simfs.Read
	disk.Reading = func(r simfs.Read) { reads = append(reads, r) }
	if err := vfs.WriteFile(disk, "/f", make([]byte, 5*page)); err != nil {
		t.Fatal(err)
	}
	file, err := disk.Open("/f", vfs.ReadOnly)
	if err != nil {
		t.Fatal(err)
	}
	mapping, err := file.Map(5*page, vfs.ReadOnly)
	if err != nil {
		t.Fatal(err)
	}
	mapping.Load(0, page)
	disk.Evict()
	mapping.Load(page+1, 1)
	file.WillNeed(0, 4*page)
	if _, err := file.ReadAt(make([]byte, page), page); err != nil {
		t.Fatal(err)
	}
	if got := mapping.Resident(0, vfs.WindowBytes) & 0b11111; got != 0b01111 {
		t.Errorf("the resident pages are %05b", got)
	}
	disk.Uncached = true
	if mapping.Load(0, 1) {
		t.Error("a disk without a cache claims to keep a page")
	}
	want := []simfs.Read{
		{Path: "/f", Offset: page, Length: page},
		{Path: "/f", Length: page},
		{Path: "/f", Offset: 2 * page, Length: 2 * page},
		{Path: "/f", Length: page},
	}
	if !slices.Equal(reads, want) {
		t.Errorf("got %v, want %v", reads, want)
	}
}
