package main

// A row is one system under one load.
type row struct {
	name    string
	callers int
	start   starter
	// reads has the callers ask for linearizable reads in place of writes. Its system has to be a reader.
	reads bool
}

const storeConditions = "Three nodes in one process, on one disk, with mutual TLS 1.3 between them over loopback.\n" +
	"Keys have 16 bytes and bodies 128. Writers are at the leader, unless they are spread."

// The target sets the first of these against the best of the others.
const (
	braidRow        = "Braid, 64 writers"
	natsSharedRow   = "NATS, 64 writers on one in-process connection"
	natsSeparateRow = "NATS, 64 writers on 64 in-process connections"
	natsTCPRow      = "NATS, 64 writers on one TCP connection"
)

var storeRows = []row{
	{name: braidRow, callers: 64, start: startBraid(atLeader)},
	{name: natsSharedRow, callers: 64, start: startNATS(1, inProcess)},
	{name: natsSeparateRow, callers: 64, start: startNATS(64, inProcess)},
	{name: natsTCPRow, callers: 64, start: startNATS(1, overTCP)},
	{name: "Braid, 64 writers spread over the nodes", callers: 64, start: startBraid(spread)},
	{name: "Braid, 1 writer", callers: 1, start: startBraid(atLeader)},
	{name: "NATS, 1 writer in process", callers: 1, start: startNATS(1, inProcess)},
	{name: "NATS, 1 writer over TCP", callers: 1, start: startNATS(1, overTCP)},
}

const libraryConditions = "Three nodes in one process, on one disk, with plain TCP between them over loopback.\n" +
	"Callers are at the leader. Each write is an entry of its own, of 144 bytes; only the library batches."

var libraryRows = []row{
	{name: "hashicorp, BoltDB, 64 writers", callers: 64, start: startHashicorp(openBolt, nil)},
	{name: "hashicorp, plain log, 64 writers", callers: 64, start: startHashicorp(openPlainStore, nil)},
	{name: "etcd, plain log, 64 writers", callers: 64, start: startEtcd},
	{name: "hashicorp, BoltDB, 1 writer", callers: 1, start: startHashicorp(openBolt, nil)},
	{name: "hashicorp, plain log, 1 writer", callers: 1, start: startHashicorp(openPlainStore, nil)},
	{name: "etcd, plain log, 1 writer", callers: 1, start: startEtcd},
	{
		name: "hashicorp, VerifyLeader, 64 readers", callers: 64, start: startHashicorp(openPlainStore, verifyLeader),
		reads: true,
	},
	{name: "etcd, ReadIndex, 64 readers", callers: 64, start: startEtcd, reads: true},
	{name: "hashicorp, Barrier, 1 reader", callers: 1, start: startHashicorp(openPlainStore, barrier), reads: true},
	{
		name: "hashicorp, VerifyLeader, 1 reader", callers: 1, start: startHashicorp(openPlainStore, verifyLeader),
		reads: true,
	},
	{name: "etcd, ReadIndex, 1 reader", callers: 1, start: startEtcd, reads: true},
}
