package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// sectorBytes is the unit of the kernel's block counts, whatever the device's own.
const sectorBytes = 512

// allocatedBytes counts a file's blocks: space reserved past its end is in, and holes are not.
func allocatedBytes(info fs.FileInfo) int64 {
	return info.Sys().(*syscall.Stat_t).Blocks * sectorBytes
}

// FlushFileSystem writes out what earlier runs left dirty, so that the next does not pay for it.
func FlushFileSystem(dir string) error { return onDescriptor(dir, "syncfs", unix.Syncfs) }

// DropPages takes a directory's files out of the page cache, except for pages that are dirty or mapped.
func DropPages(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			err = onDescriptor(path, "fadvise", func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) })
		}
		if path != dir && errors.Is(err, fs.ErrNotExist) { // an open store has removed it since the listing
			return nil
		}
		return err
	})
}

// CanDropPages says whether DropPages works on this system.
const CanDropPages = true

// SyncData makes a file's data durable, without metadata that reading it does not need.
func SyncData(f *os.File) error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) }

// AddressSpace returns how many mappings the process has, and the size of its page tables.
func AddressSpace() (mappings int, pageTableKiB int64, ok bool) {
	maps, mapsErr := os.ReadFile("/proc/self/maps")
	status, statusErr := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nVmPTE:")
	pageTableKiB, ok = numberField(rest, 0)
	return strings.Count(string(maps), "\n"), pageTableKiB, ok && mapsErr == nil && statusErr == nil
}

func onDescriptor(path, op string, call func(fd int) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	if err = call(int(f.Fd())); err != nil {
		err = &fs.PathError{Op: op, Path: path, Err: err}
	}
	return errors.Join(err, f.Close())
}

// OpenDescriptors returns how many the process has, or 0 if it cannot tell.
func OpenDescriptors() int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return 0
	}
	return len(entries) - 1 // the listing has one of its own
}

// ProcessCPU returns the processor time that this process has used, in the kernel too.
func ProcessCPU() (used time.Duration, ok bool) {
	var now unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now)
	return time.Duration(now.Nano()), err == nil
}

// StolenCPU returns how long this machine's processors, on average, have been kept waiting by a hypervisor.
func StolenCPU() (stolen time.Duration, ok bool) {
	const stealField = 8
	const tick = 10 * time.Millisecond
	text, err := os.ReadFile("/proc/stat")
	processors := strings.Count(string(text), "\ncpu") // Each has a line after that of the totals.
	ticks, ok := numberField(string(text), stealField)
	if err != nil || !ok || processors == 0 {
		return 0, false
	}
	return time.Duration(ticks) * tick / time.Duration(processors), true
}

// ProcessWriteBytes returns how much this process has given the block layer to write. The kernel
// charges a whole folio when it is dirtied.
func ProcessWriteBytes() (bytes int64, ok bool) {
	text, err := os.ReadFile("/proc/self/io")
	if err != nil {
		return 0, false
	}
	_, rest, _ := strings.Cut(string(text), "\nwrite_bytes:")
	return numberField(rest, 0)
}

// DeviceCounts returns what has been read and written so far, by anyone, on the device that holds a path.
func DeviceCounts(path string) (c Counts, ok bool) {
	const readsField, sectorsReadField, sectorsWrittenField = 0, 2, 6
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return c, false
	}
	device := uint64(stat.Dev) //nolint:unconvert // narrower on some processors
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(device), unix.Minor(device)))
	if err != nil {
		return c, false
	}
	reads, _ := numberField(string(text), readsField)
	read, _ := numberField(string(text), sectorsReadField)
	written, ok := numberField(string(text), sectorsWrittenField)
	return Counts{Reads: reads, ReadBytes: read * sectorBytes, WriteBytes: written * sectorBytes}, ok
}

// AnonymousBytes returns how much memory the process has that is backed by no file.
func AnonymousBytes() (bytes int64, ok bool) {
	status, err := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(status), "\nRssAnon:")
	kib, ok := numberField(rest, 0)
	return kib << 10, ok && err == nil
}

func numberField(text string, i int) (n int64, ok bool) {
	fields := strings.Fields(text)
	if i >= len(fields) {
		return 0, false
	}
	n, err := strconv.ParseInt(fields[i], 10, 64)
	return n, err == nil
}
