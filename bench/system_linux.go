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

// dropPages takes a directory's files out of the page cache, except for pages that are dirty or mapped.
func dropPages(dir string) error {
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

const canDropPages = true

func syncData(f *os.File) error { return os.NewSyscallError("fdatasync", unix.Fdatasync(int(f.Fd()))) }

// addressSpace returns how many mappings the process has, and the size of its page tables.
func addressSpace() (mappings int, pageTableKiB int64, ok bool) {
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
