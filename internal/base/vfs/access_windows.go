package vfs

import "os"

// Windows has no modes. A new file or directory inherits the access control list of its parent.

func create(path string) (*os.File, error)       { return open(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC) }
func mkdir(path string) error                    { return os.Mkdir(path, dirMode) }
func mkdirLike(path, _ string) error             { return mkdir(path) }
func protect(string, []string) ([]string, error) { return nil, nil }
