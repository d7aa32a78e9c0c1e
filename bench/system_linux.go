package main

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

// flushFileSystem writes out what earlier runs left dirty, so that the next does not pay for it.
func flushFileSystem(dir string) error { return onDescriptor(dir, "syncfs", unix.Syncfs) }

// dropPages takes a folder's files out of the page cache, except for pages that are dirty or mapped.
func dropPages(dir string) error {
	entries, err := os.ReadDir(dir)
	for i := 0; i < len(entries) && err == nil; i++ {
		err = onDescriptor(filepath.Join(dir, entries[i].Name()), "fadvise", func(fd int) error {
			return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED)
		})
	}
	return err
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

// openDescriptors returns how many the process has, or 0 if it cannot tell.
func openDescriptors() int {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return 0
	}
	return len(entries) - 1 // the listing has one of its own
}

// processCPU returns the processor time that this process has used, in the kernel too.
func processCPU() (used time.Duration, ok bool) {
	var now unix.Timespec
	err := unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &now)
	return time.Duration(now.Nano()), err == nil
}

// processWriteBytes returns how much this process has given the block layer to write. The kernel
// charges a whole folio when it is dirtied.
func processWriteBytes() (bytes int64, ok bool) {
	text, err := os.ReadFile("/proc/self/io")
	if err != nil {
		return 0, false
	}
	_, rest, _ := strings.Cut(string(text), "\nwrite_bytes:")
	return numberField(rest, 0)
}

// deviceWriteBytes returns how much has been written, by anyone, to the device that holds a path.
func deviceWriteBytes(path string) (bytes int64, ok bool) {
	const sectorsWrittenField = 6
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return 0, false
	}
	device := uint64(stat.Dev) //nolint:unconvert // narrower on some processors
	text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(device), unix.Minor(device)))
	if err != nil {
		return 0, false
	}
	sectors, ok := numberField(string(text), sectorsWrittenField)
	return sectors * sectorBytes, ok
}

func numberField(text string, i int) (n int64, ok bool) {
	fields := strings.Fields(text)
	if i >= len(fields) {
		return 0, false
	}
	n, err := strconv.ParseInt(fields[i], 10, 64)
	return n, err == nil
}
