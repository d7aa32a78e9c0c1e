// Package cleaner deletes messages, whether a policy or a caller asks for that, and gives their space back.
//
// Removal takes two steps. Planning works out which offsets are dead and appends marks that list them. From then on
// no reader sees those messages. Reclaiming later rewrites the sealed segments in which enough is dead.
//
//	changes.go       notes which queues have changed, in the lists of agenda.go and visits.go
//	round.go         the background's rounds, and expire.go its expiry, which visit only those
//	plan.go          applies the policies to each queue: retention.go, compact.go and tombstones.go
//	delete.go        explicit deletions, which also reach deadletters.go, pending.go and receipts.go
//	reclaim.go       rewrites segments: survey.go and estimate.go find the dead bytes, choose.go picks the segments,
//	                 needed.go decides which records stay, and lifetimes.go notes what a restore would miss
//	droplists.go     lets the marks and the rows of deleted queues go
//	sort.go          sorts sealed segments by queue, and merges them by the rules in tiers.go
//	shed.go          keeps the store under its cap, if need be through dropoldest.go
//	erase.go         removes every trace of what is dead, names included
//	inspector.go     the read-only steps that all of those share
//
// # Invariants
//
//   - Nothing has to be remembered across a crash. The marks are in the log, and the next job finds the same work.
//   - A mark lists offsets and never a key, so replaying the log cannot bring a message back or kill another.
//   - A mark stays in the log for as long as any record that it has killed does.
//   - A dead record never comes back to life, so a job may act on an old finding that a record is dead.
//   - One job runs at a time. Deletions and expiry only append marks, and run beside it. A background sort runs beside a
//     job that only plans, so one rewrite runs at a time.
//   - In a cluster only the leader plans. Each replica reclaims its own space.
package cleaner
