// Package minheap keeps the least of a slice's items at its start. Unlike container/heap, it neither boxes an item nor
// needs a type of its own for each slice.
package minheap

// Init arranges a slice as a heap.
func Init[T any](heap []T, less func(a, b *T) bool) {
	for i := len(heap)/2 - 1; i >= 0; i-- {
		down(heap, i, less)
	}
}

// FixFirst restores the heap after its first item has changed.
func FixFirst[T any](heap []T, less func(a, b *T) bool) { down(heap, 0, less) }

// DropFirst returns the heap without its first item.
func DropFirst[T any](heap []T, less func(a, b *T) bool) []T {
	last := len(heap) - 1
	heap[0] = heap[last]
	down(heap[:last], 0, less)
	return heap[:last]
}

func down[T any](heap []T, i int, less func(a, b *T) bool) {
	for child := 2*i + 1; child < len(heap); i, child = child, 2*child+1 {
		if child+1 < len(heap) && less(&heap[child+1], &heap[child]) {
			child++
		}
		if !less(&heap[child], &heap[i]) {
			return
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
}
