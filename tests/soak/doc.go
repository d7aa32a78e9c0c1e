// Package soak holds one test, which does everything to one store at once, for as long as it is asked:
//
//	go test ./tests/soak -v -timeout 0 -soak=30m -seed=1
//
// A child process is the application: writers, followers, the mirror of an inbox, a consumer group,
// scheduled and expiring messages, the cleaner and the admin socket. The parent kills it and starts it
// again, in async and durable mode by turns, and all the while runs the store command for queries and backups.
//
// Each queue has one writer, whose steps are a function of the seed. So the journal of acknowledgements,
// which the child sends down a pipe, says what every queue holds. A query beside the writers must lie
// between the model as it began and as it ended. A backup, and the store after a kill, must equal the
// model after some whole number of each writer's steps.
//
// Without -soak it is a short round, which ends once every kind of work has been done. From four
// minutes on, the child's heap, descriptors and mappings and the store's bytes must also stop growing.
//
// With -store-mib the run is a large one, which does not check growth:
//
//	go test ./tests/soak -v -timeout 0 -soak=30m -store-mib=1024
//
// The child then also writes a history that outgrows that size, in which some messages expire and some are deleted
// when they are old. A continuous backup follows the store into a bucket in the parent's memory, which comes to
// several times the store. The run fails unless views and sorted segments have been merged in the background, the last
// erasure has left no deleted or expired message of the history in the files, and a store that is restored from the
// bucket passes the same audit as the store itself.
//
// The test needs Linux. A seed fixes the steps and the lengths of the lives, but not how the processes
// are scheduled, so a failure leaves its files behind.
package soak
