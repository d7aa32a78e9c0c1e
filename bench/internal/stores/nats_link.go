package stores

import (
	"time"
	"unsafe" // and for go:linkname

	"github.com/nats-io/nats-server/v2/server"
)

// NATS does not export its file store, and the way in through a server would charge it for the
// protocol too. These declarations link to it directly. The compiler cannot check them: compare them
// with server/filestore.go whenever the version of NATS changes.

// A natsFiles is a *server.fileStore.
type natsFiles unsafe.Pointer

// natsMessage has the layout of server.StoreMsg, whose fields are not exported.
type natsMessage struct {
	_         string // the subject
	header    []byte
	body      []byte
	_         []byte // holds both
	sequence  uint64
	unixNanos int64
}

//go:linkname natsOpen github.com/nats-io/nats-server/v2/server.newFileStore
func natsOpen(server.FileStoreConfig, server.StreamConfig) (natsFiles, error)

//go:linkname natsPut github.com/nats-io/nats-server/v2/server.(*fileStore).StoreRawMsg
func natsPut(
	f natsFiles, subject string, header, body []byte, sequence uint64, unixNanos, ttl int64, discardNewCheck bool,
) error

//go:linkname natsFlush github.com/nats-io/nats-server/v2/server.(*fileStore).FlushAllPending
func natsFlush(natsFiles) error

//go:linkname natsSyncBlocks github.com/nats-io/nats-server/v2/server.(*fileStore).syncBlocks
func natsSyncBlocks(natsFiles)

//go:linkname natsNext github.com/nats-io/nats-server/v2/server.(*fileStore).LoadNextMsg
func natsNext(f natsFiles, subject string, wildcard bool, start uint64, into *natsMessage) (*natsMessage, uint64, error)

//go:linkname natsPrevious github.com/nats-io/nats-server/v2/server.(*fileStore).LoadPrevMsg
func natsPrevious(
	f natsFiles, subject string, wildcard bool, start uint64, into *natsMessage,
) (*natsMessage, uint64, error)

//go:linkname natsLast github.com/nats-io/nats-server/v2/server.(*fileStore).LoadLastMsg
func natsLast(f natsFiles, subject string, into *natsMessage) (*natsMessage, error)

//go:linkname natsSequenceAt github.com/nats-io/nats-server/v2/server.(*fileStore).GetSeqFromTime
func natsSequenceAt(natsFiles, time.Time) uint64

//go:linkname natsStop github.com/nats-io/nats-server/v2/server.(*fileStore).Stop
func natsStop(natsFiles) error
