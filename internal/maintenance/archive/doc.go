// Package archive keeps a store's history in a bucket of objects, and restores any moment of it.
// docs/formats/bucket.md has the keys and the bytes.
//
// The bucket holds chunks and bases. A chunk is whole batches of the plain log, as they were written. A base is the
// files of one listing of the log, cut into pieces that bases share. A base and the chunks that follow it give every
// moment from that base on, whatever the cleaner has done since.
//
// # Invariants
//
//   - No object is ever overwritten, and a key says what its object holds. A chunk's key names its timeline, and all
//     logs that have a timeline have the same records in it. So writers need no lock: those of one history put equal
//     objects, and those of different histories put different keys.
//   - A writer puts chunks in the order of the log. Where it has to skip some, it first puts the manifest of a base
//     that says so. Any other hole is a missing object.
//   - A base's manifest comes before its pieces, and a mark that it is complete comes after them.
//   - Keys and manifests hold numbers and keyed digests alone. A writer reads nothing else, and so needs no private
//     key.
//   - Upkeep goes by the bucket's clock. It deletes a chunk only if no moment needs it or one other chunk contains it,
//     so two writers never each delete what the other relies on.
//   - A writer only reads the store, apart from its status file, and so never makes the store wait.
//
// # Where things happen
//
//   - keys.go, manifest.go and object.go are the format.
//   - catalog.go reads a listing, history.go sorts it into histories, and plan.go finds what a moment needs.
//   - writer.go has a writer's steps, with tail.go for chunks, base.go and describe.go for bases, and upkeep.go
//     for merging and deleting. follow.go calls them as time passes.
//   - restore.go, list.go and verify.go read the bucket.
package archive
