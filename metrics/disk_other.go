//go:build !linux && !darwin && !freebsd && !windows

package metrics

func diskSpace(string) (sizeBytes, availableBytes float64, ok bool) { return 0, 0, false }
