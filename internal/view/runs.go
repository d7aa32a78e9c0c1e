package view

import "slices"

// Runs hold items in memory as sorted lists, each less than half as long as the one before. So an
// item is merged logarithmically often, however adding and reading alternate. They never change.
type Runs[T any] [][]T

// AddRun returns some runs with more items, which it sorts and keeps.
func AddRun[T any](rs Runs[T], items []T, compare func(a, b T) int) Runs[T] {
	slices.SortFunc(items, compare)
	return AddSortedRun(rs, items, compare)
}

// AddSortedRun is AddRun for items that are in order.
func AddSortedRun[T any](rs Runs[T], items []T, compare func(a, b T) int) Runs[T] {
	if len(items) == 0 {
		return rs
	}
	n := len(rs)
	for ; n > 0 && len(rs[n-1]) <= 2*len(items); n-- {
		items = interleave(rs[n-1], items, compare)
	}
	return append(rs[:n:n], items)
}

// MergeRuns returns all items in order.
func MergeRuns[T any](rs Runs[T], compare func(a, b T) int) (all []T) {
	for _, run := range slices.Backward(rs) {
		all = interleave(run, all, compare)
	}
	return all
}

func interleave[T any](a, b []T, compare func(a, b T) int) []T {
	if len(b) == 0 {
		return a
	}
	merged := make([]T, 0, len(a)+len(b))
	for len(a) > 0 && len(b) > 0 {
		if compare(a[0], b[0]) <= 0 {
			merged = append(merged, a[0])
			a = a[1:]
		} else {
			merged = append(merged, b[0])
			b = b[1:]
		}
	}
	return append(append(merged, a...), b...)
}
