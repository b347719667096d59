import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.InvalidConfigurationException;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Refuses topics as a vendor does. The first word of a topic's name chooses the vendor. */
public class VendorPolicy implements CreateTopicPolicy {
    private static final Set<String> SERVERLESS_SETTINGS = Set.of(
        "cleanup.policy", "compression.type", "max.message.bytes", "message.timestamp.difference.max.ms",
        "message.timestamp.type", "retention.bytes", "retention.ms");

    public void validate(RequestMetadata request) {
        String vendor = request.topic().split("-")[0];
        if (vendor.equals("confluent") && !Short.valueOf((short) 3).equals(request.replicationFactor())) {
            throw new PolicyViolationException("Topic replication factor must be 3");
        }
        if (vendor.equals("fixed") && request.replicationFactor() != null && request.replicationFactor() > 1) {
            throw new PolicyViolationException("Topic replication factor must be the cluster's default");
        }
        request.configs().forEach((key, value) -> {
            boolean isRefused = switch (vendor) {
                case "serverless" -> !SERVERLESS_SETTINGS.contains(key);
                case "confluent" -> key.equals("unclean.leader.election.enable")
                    || key.equals("segment.ms") && Long.parseLong(value) < 14_400_000
                    || key.equals("segment.bytes") && Long.parseLong(value) < 52_428_800;
                case "redpanda" -> key.equals("segment.ms")
                    || key.equals("retention.ms") && !value.equals("-1") && Long.parseLong(value) < 86_400_000;
                case "finite" -> key.equals("retention.ms") && value.equals("-1");
                default -> false;
            };
            if (isRefused) {
                String cause = "cannot set " + key + " to " + value;
                throw vendor.equals("redpanda") ? new InvalidConfigurationException(cause) : new PolicyViolationException(cause);
            }
        });
    }

    public void configure(Map<String, ?> configs) {}

    public void close() {}
}
