//go:build !amd64

package cpu

import "unsafe"

const hasCRC = false

func prefetch(*byte, int) {}

func shortCRC(crc uint32, p *byte, n int) uint32 { return ^CRC32C(^crc, unsafe.Slice(p, n)) }
