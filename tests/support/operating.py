"""A deployment with an operator's shortcuts."""

from confluent_kafka import TopicPartition

from linucb.core.model.snapshots import restorable
from linucb.kafka.snapshot_store import SnapshotStore
from tests.support.deployment import Deployment


class Operated(Deployment):
    def counts(self, arm):
        shown = self.model()["arms"].get(arm, {"impressions": 0, "clicks": 0})
        return shown["impressions"], shown["clicks"]

    def snapshots(self):
        return restorable(SnapshotStore(self.cluster).manifests())

    def trim(self, role):
        """Deletes all that a topic holds, as its retention would."""
        topic = self.topic(role)
        ends = self.cluster.ends(topic, self.cluster.partitions(topic))
        for future in self.admin.delete_records([TopicPartition(topic, *end) for end in ends.items()]).values():
            future.result()

    def succeed(self, *arguments, **options):
        """The standard output of a command that must exit with 0."""
        done = self.run(*arguments, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
