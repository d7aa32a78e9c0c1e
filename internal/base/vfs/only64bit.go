//go:build 386 || arm || mips || mipsle

package vfs

// A segment may have 4 GiB, and many are mapped at once, which no 32-bit address space has room for. This
// declaration does not compile, and the compiler's message quotes its text.
const _ int = "Braid needs a 64-bit system: it maps segments of up to 4 GiB"
