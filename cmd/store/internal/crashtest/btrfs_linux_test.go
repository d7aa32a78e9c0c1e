package crashtest

import (
	"bytes"
	"compress/flate"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/braidlog/braid"
	"github.com/braidlog/braid/internal/testkit/effort"
)

// newBtrfsDisk returns a small Btrfs on a loop device. It copies on write, so overwriting takes room, and it
// compresses, so zeros take none.
func newBtrfsDisk(t *testing.T, layout ...string) *smallDisk {
	const imageBytes = 128 << 20
	needRoot(t)
	image, dir := filepath.Join(t.TempDir(), "btrfs.img"), t.TempDir()
	must(t, os.WriteFile(image, nil, 0o600))
	must(t, os.Truncate(image, imageBytes))
	mkfs := exec.CommandContext(t.Context(), "mkfs.btrfs", slices.Concat(layout, []string{"-q", image})...)
	if out, err := mkfs.CombinedOutput(); err != nil {
		mustMount(t, fmt.Errorf("mkfs.btrfs: %w: %s", err, out))
	}
	loop, err := attachLoop(image)
	mustMount(t, err)
	t.Cleanup(func() { must(t, loop.Close()) })
	mustMount(t, os.NewSyscallError("mount btrfs", unix.Mount(loop.Name(), dir, "btrfs", 0, "compress-force=zstd")))
	t.Cleanup(func() { must(t, unmount(dir)) })
	return &smallDisk{t, dir}
}

// fillWithNoise takes every block, those included that Btrfs frees only when it commits.
func fillWithNoise(d *smallDisk) {
	f, err := os.OpenFile(d.ballast(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	must(d.t, err)
	noise := rand.NewChaCha8([32]byte{})
	for _, size := range []int{1 << 20, 64 << 10, 4 << 10, 4 << 10} {
		chunk := make([]byte, size)
		for err = nil; err == nil; {
			_, _ = noise.Read(chunk) // never fails
			_, err = f.Write(chunk)
		}
		if !errors.Is(err, unix.ENOSPC) {
			d.t.Fatal(err)
		}
		must(d.t, unix.Syncfs(int(f.Fd())))
	}
	must(d.t, f.Close())
}

// copyFiles copies a store that is open and idle, which gives what a kill would leave.
func copyFiles(t *testing.T, from, to string) { must(t, os.CopyFS(to, os.DirFS(from))) }

func TestFullBtrfsOpensAndIsFreed(t *testing.T) {
	effort.NeedFull(t, "it makes and fills six file systems")
	const messages, bodyBytes = 1500, 4 << 10
	noise := rand.NewChaCha8([32]byte{1})
	message := func() braid.Message {
		body := make([]byte, bodyBytes)
		_, _ = noise.Read(body) // never fails
		return braid.Message{Body: body}
	}
	for _, state := range []string{"open", "closed", "killed"} {
		t.Run(state, func(t *testing.T) {
			inBothModes(t, func(t *testing.T, async bool) {
				// With larger nodes, the little metadata that so small a disk starts with may not even let a file be created.
				disk := newBtrfsDisk(t, "--metadata", "single", "--nodesize", "4096")
				ctx, opts := t.Context(), braid.Options{Async: async}
				f := &fullDiskTest{smallDisk: disk}
				dir := filepath.Join(disk.dir, "store")
				s := open(t, dir, opts)
				_, err := s.Queue("kept", "0").Append(ctx, braid.Message{Body: []byte("kept")})
				must(t, err)
				// The first messages only take room, so they share syncs.
				const perBatch = 50
				for range messages / perBatch {
					var b braid.Batch
					for range perBatch {
						must(t, b.Append("bulk", "0", message()))
					}
					_, err := s.Write(ctx, &b)
					must(t, err)
				}
				appended := int64(messages)
				appendBulk := func(n int) error {
					for range n {
						if _, err := s.Queue("bulk", "0").Append(ctx, message()); err != nil {
							return err
						}
						appended++
					}
					return nil
				}
				must(t, s.Sync(ctx))
				if state == "killed" {
					copyFiles(t, dir, dir+"-killed")
					must(t, s.Close())
					must(t, os.RemoveAll(dir))
					dir += "-killed"
				} else {
					fillWithNoise(disk)
					f.allowNoSpace(appendBulk(math.MaxInt))
				}
				if state == "closed" {
					f.allowNoSpace(s.Close())
				}
				fillWithNoise(disk)
				if state != "open" {
					s = open(t, dir, opts)
				}
				info, err := s.Queue("bulk", "0").Info(ctx)
				if err != nil || info.Messages != appended {
					t.Fatalf("the store has %d messages of %d: %v", info.Messages, appended, err)
				}

				must(t, s.DeleteTopic(ctx, "bulk"))
				must(t, s.Compact(ctx, ""))
				must(t, appendBulk(messages/2))
				kept, err := s.Queue("kept", "0").Before(ctx, braid.End, 2)
				if err != nil || len(kept) != 1 {
					t.Errorf("the other topic has %d messages: %v", len(kept), err)
				}
				must(t, s.Close())
				_, err = braid.Verify(ctx, dir, braid.Options{})
				must(t, err)
			})
		})
	}
}

// Where data and metadata share their blocks, a full disk refuses even to truncate a file.
func TestBtrfsWithoutRoomForMetadataOpens(t *testing.T) {
	disk := newBtrfsDisk(t, "--mixed")
	dir := filepath.Join(disk.dir, "store")
	s := open(t, dir, braid.Options{})
	_, err := s.Queue("t", "q").Append(t.Context(), braid.Message{Body: []byte("kept")})
	must(t, err)
	must(t, s.Close())
	fillWithNoise(disk)
	s = open(t, dir, braid.Options{})
	if page, err := s.Queue("t", "q").Before(t.Context(), braid.End, 2); err != nil || len(page) != 1 {
		t.Errorf("the store has %d messages: %v", len(page), err)
	}
	(&fullDiskTest{smallDisk: disk}).allowNoSpace(s.Close())
}

func TestReserveCannotBeCompressed(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "RESERVE")
	for _, state := range []string{"new", "all zeros, as format 1 left it"} {
		must(t, open(t, dir, braid.Options{}).Close())
		reserve, err := os.ReadFile(path)
		must(t, err)
		var packed bytes.Buffer
		w, err := flate.NewWriter(&packed, flate.BestSpeed)
		must(t, err)
		_, err = w.Write(reserve)
		must(t, errors.Join(err, w.Close()))
		if packed.Len() < 1<<20 {
			t.Errorf("%s: the reserve's %d bytes come to %d", state, len(reserve), packed.Len())
		}
		must(t, os.WriteFile(path, make([]byte, len(reserve)), 0o600))
	}
}
