//go:build !linux

package socket

import "net"

// checkPeer leaves it to the directory's mode to keep other users out.
func checkPeer(*net.UnixConn, int) error { return nil }

func descriptorPath(int) (string, bool) { return "", false }
