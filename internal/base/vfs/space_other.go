//go:build !linux && !darwin && !freebsd && !windows

package vfs

import "errors"

func spaceOf(string) (Space, error) { return Space{}, errors.ErrUnsupported }
