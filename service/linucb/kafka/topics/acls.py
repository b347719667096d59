"""The rights that the service needs on a cluster with ACLs. It needs no others, given that its topics exist."""

from dataclasses import dataclass
from typing import Literal

from linucb.kafka.consumer import GROUPS, group_of
from linucb.settings.service import Settings

# As `kafka-acls.sh` and Strimzi spell them. Read, Write and Delete each imply Describe.
Operation = Literal["Read", "Write", "Delete", "Describe", "DescribeConfigs"]

_BY_ROLE: dict[str, tuple[Operation, ...]] = {
    "contexts": ("Read",),
    "rewards": ("Read",),
    "arms": ("Read", "DescribeConfigs"),
    "recommendations": ("Write", "DescribeConfigs"),
    "dead-letters": ("Write", "DescribeConfigs"),
    "journal": ("Read", "Write", "DescribeConfigs"),
    "updates": ("Read", "Write", "Delete", "DescribeConfigs"),  # Delete trims what the snapshots cover
    "snapshots": ("Read", "Write", "DescribeConfigs"),
}


@dataclass(frozen=True)
class Acl:
    resource_type: Literal["topic", "group"]
    name: str
    pattern_type: Literal["literal", "prefixed"]
    operations: tuple[Operation, ...]

    @property
    def command(self) -> str:
        """The shell command that grants these operations."""
        operations = " ".join(f"--operation {operation}" for operation in self.operations)
        resource = f"--{self.resource_type} {self.name} --resource-pattern-type {self.pattern_type}"
        return f"kafka-acls.sh --add --allow-principal User:PRINCIPAL {operations} {resource}"


def acls_of(settings: Settings) -> list[Acl]:
    """Returns the ACLs. All are literal, since the prefix `shop.` would also cover a bandit named `shop.eu`."""
    by_role = _BY_ROLE | dict.fromkeys(settings.further_reward_roles, _BY_ROLE["rewards"])
    by_topic = {settings.topic(role): operations for role, operations in by_role.items()}  # inputs may share a topic
    groups = map(group_of, (*GROUPS, *settings.further_reward_roles))
    return [
        *(Acl("topic", name, "literal", operations) for name, operations in by_topic.items()),
        *(Acl("topic", name, "literal", ("Write",)) for name in settings.topics.replies),
        *(Acl("group", settings.group(group), "literal", ("Read",)) for group in groups),
        # A reader never joins or commits, but its client looks up the group's coordinator.
        Acl("group", settings.group("reader"), "literal", ("Describe",)),
    ]
