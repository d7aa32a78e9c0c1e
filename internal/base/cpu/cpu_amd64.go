package cpu

import "golang.org/x/sys/cpu"

var hasCRC = cpu.X86.HasSSE42

//go:noescape
func prefetch(p *byte, n int)

//go:noescape
func shortCRC(crc uint32, p *byte, n int) uint32
