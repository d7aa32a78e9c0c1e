//go:build !linux

package main

import "os"

func syncData(f *os.File) error { return f.Sync() }

func flushFileSystem(string) error { return nil }
