// Package cluster tests clusters whose nodes are separate processes. The tests kill, pause, wipe and partition the
// nodes, and check that the history of their clients' calls is linearizable. They run on Unix, and only in a full run.
//
// Each node is the test binary itself, which package childproc starts again (process_test.go, child_test.go). Tests of
// a cluster within one process are beside the public package cluster. Package clustertest has what the two share.
package cluster
