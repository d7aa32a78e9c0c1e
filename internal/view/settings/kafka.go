package settings

import (
	"slices"
	"strings"
)

// OnlyKafkaHas reports whether a name is a setting of Kafka's broker or topics that means nothing here.
func OnlyKafkaHas(name string) bool {
	if _, known := resolve(name); known {
		return false
	}
	name = strings.ToLower(name)
	inFamily := func(start string) bool { return strings.HasPrefix(name, start) }
	return slices.ContainsFunc(kafkaFamilies, inFamily) ||
		slices.Contains(strings.Fields(kafkaNames), name) ||
		slices.Contains(strings.Fields(kafkaLogNames), strings.TrimPrefix(name, brokerPrefix))
}

// OnlyKafkaTakes reports whether a value is one of Kafka's for a setting that has other values here.
func OnlyKafkaTakes(name, value string) bool {
	target, known := resolve(name)
	return known && target.id == CompressionType &&
		slices.Contains([]string{"gzip", "snappy", "lz4"}, strings.ToLower(value))
}

// kafkaFamilies start the names of whole parts of a broker, to which releases and plug-ins add their own. None is near
// a name of Braid's, so none hides a misspelling of one.
var kafkaFamilies = []string{
	"alter.", "authorizer.", "client.quota.", "confluent.", "connection.", "connections.", "controlled.shutdown.",
	"controller.", "cruise.control.", "delegation.token.", "group.", "inter.broker.", "kafka.", "listener.", "metadata.",
	"metric.", "metrics.", "offset.", "offsets.", "password.encoder.", "producer.", "quota.", "remote.", "replica.",
	"replication.", "rlmm.", "rsm.", "sasl.", "security.", "share.", "socket.", "ssl.", "telemetry.", "transaction.",
	"transactional.", "unstable.", "zookeeper.",
}

// kafkaLogNames are about storage, and may have the broker's prefix. They are listed whole, since they are near Braid's.
const kafkaLogNames = `
	cleaner.enable cleaner.io.buffer.load.factor cleaner.io.buffer.size cleaner.threads
	compression.gzip.level compression.lz4.level compression.zstd.level dir dir.failure.timeout.ms dirs
	file.delete.delay.ms flush.interval.messages flush.interval.ms flush.messages flush.ms
	flush.offset.checkpoint.interval.ms flush.scheduler.interval.ms flush.start.offset.checkpoint.interval.ms
	index.size.max.bytes initial.task.delay.ms local.retention.bytes local.retention.ms max.message.bytes
	message.downconversion.enable message.format.version message.timestamp.after.max.ms message.timestamp.before.max.ms
	message.timestamp.difference.max.ms min.insync.replicas preallocate retention.check.interval.ms roll.jitter.hours
	roll.jitter.ms segment.delete.delay.ms segment.index.bytes segment.jitter.ms`

// kafkaNames are the rest.
const kafkaNames = `
	add.partitions.to.txn.retry.backoff.max.ms add.partitions.to.txn.retry.backoff.ms advertised.host.name
	advertised.listeners advertised.port allow.everyone.if.no.acl.found auto.create.topics.enable auto.include.jmx.reporter
	auto.leader.rebalance.enable background.threads broker.heartbeat.interval.ms broker.id broker.id.generation.enable
	broker.rack broker.session.timeout.ms config.providers control.plane.listener.name create.topic.policy.class.name
	default.replication.factor delete.records.purgatory.purge.interval.requests delete.topic.enable early.start.listeners
	eligible.leader.replicas.enable fetch.max.bytes fetch.purgatory.purge.interval.requests
	follower.replication.throttled.rate follower.replication.throttled.replicas host.name
	initial.broker.registration.timeout.ms leader.imbalance.check.interval.seconds leader.imbalance.per.broker.percentage
	leader.replication.throttled.rate leader.replication.throttled.replicas listeners max.connection.creation.rate
	max.connections max.connections.per.ip max.connections.per.ip.overrides max.incremental.fetch.session.cache.slots
	max.request.partition.size.limit message.max.bytes node.id num.io.threads num.network.threads num.partitions
	num.recovery.threads.per.data.dir num.replica.alter.log.dirs.threads num.replica.fetchers port principal.builder.class
	process.roles queued.max.request.bytes queued.max.requests request.timeout.ms reserved.broker.max.id
	server.max.startup.time.ms super.users unclean.leader.election.enable unclean.leader.election.interval.ms`
