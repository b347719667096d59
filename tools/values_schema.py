"""The schema of the chart's values. Its `settings` part comes from the service's own definition."""

from linucb.settings.service import Settings

_TEXT, _FLAG, _OBJECT = {"type": "string"}, {"type": "boolean"}, {"type": "object"}
_NAME = {"type": "string", "minLength": 1}
_LABELS = {"type": "object", "additionalProperties": _TEXT}
_PROPERTY = "^[a-z][a-z0-9._]*$"
# These would be readable in the ConfigMap, and belong under kafkaSecrets or registrySecrets.
_CREDENTIAL = "(password|secret|passphrase|key[._]pem|user[._]info|token)$"


def _table(**properties):
    return {"type": "object", "additionalProperties": False, "properties": properties}


def _list(items):
    return {"type": "array", "items": items}


def _whole(least):
    return {"type": "integer", "minimum": least}


def _kafka():
    return {
        "type": "object",
        "propertyNames": {"pattern": _PROPERTY},
        "patternProperties": {_CREDENTIAL: False},
        "additionalProperties": {"type": ["string", "number", "boolean", "array"]},
    }


def _settings():
    """The schema, and the definitions that it refers to."""
    schema = Settings.model_json_schema()
    definitions = schema.pop("$defs")
    del schema["properties"]["http"], definitions["Http"]
    for name in ("host", "port", "token", "token_file", "editor_token", "editor_token_file"):
        del definitions["Gateway"]["properties"][name]
    schema["properties"]["kafka"] = schema["properties"]["schema_registry"] = _kafka()
    return schema, definitions


def _pods():
    source = _table(secret=_NAME, key=_NAME) | {"required": ["secret", "key"]}
    secrets = {"type": "object", "propertyNames": {"pattern": _PROPERTY}, "additionalProperties": source}
    policy = {"enum": ["Always", "IfNotPresent", "Never"]}
    return {
        "image": _table(repository=_NAME, tag=_TEXT, pullPolicy=policy, pullSecrets=_list(_NAME)),
        "replicas": _whole(1),
        **dict.fromkeys(["kafkaSecrets", "registrySecrets"], secrets),
        "serviceAccount": _table(create=_FLAG, name=_TEXT, annotations=_LABELS),
        "sizing": _table(arms=_whole(1), contextsPerSecond=_whole(1), features=_whole(0)),
        "resources": _table(requests=_OBJECT, limits=_OBJECT),
        "priorityClassName": _TEXT,
        **dict.fromkeys(["podAnnotations", "podLabels", "nodeSelector"], _LABELS),
        **dict.fromkeys(["podSecurityContext", "affinity", "global"], _OBJECT),
        **dict.fromkeys(["tolerations", "extraEnv", "extraVolumes", "extraVolumeMounts"], _list(_OBJECT)),
    }


def _gateway(pods):
    return _table(
        enabled=_FLAG,
        **dict.fromkeys(["token", "editorToken"], _table(secret=_TEXT, key=_NAME)),
        kafka=_kafka(),
        callers=_list(_OBJECT),
        **{key: pods[key] for key in ("replicas", "kafkaSecrets", "serviceAccount", "resources")},
    )


def _options(alerts, roles):
    ports = _list(_whole(1) | {"maximum": 65_535}) | {"minItems": 1}  # no ports would mean every port
    return {
        "serviceMonitor": _table(enabled=_FLAG, labels=_LABELS, interval=_TEXT | {"pattern": "^[1-9][0-9]*[sm]$"}),
        "alerts": _table(
            enabled=_FLAG,
            labels=_LABELS,
            disabled=_list({"enum": alerts}),
            runbookUrl=_NAME,
            latencySeconds={"type": "number", "exclusiveMinimum": 0},
            lagRecords=_whole(1),
        ),
        "dashboard": _table(enabled=_FLAG, labels=_LABELS),
        "networkPolicy": _table(
            enabled=_FLAG,
            prometheusNamespace=_NAME,
            kafkaPorts=ports,
            kafkaPeers=_list(_OBJECT),
            cloudIdentity={"enum": ["none", "irsa", "eks-pod-identity", "gke"]},
            extraEgress=_list(_OBJECT),
        ),
        "autoscaling": _table(enabled=_FLAG, prometheusAddress=_TEXT, maxReplicas=_whole(0), lagPerReplica=_whole(1)),
        "strimzi": _table(
            cluster=_TEXT,
            namespace=_TEXT,
            topics=_table(enabled=_FLAG, existing=_list({"enum": roles})),
            user=_table(enabled=_FLAG, authentication={"enum": ["scram-sha-512", "tls", "tls-external"]}),
        ),
    }


def values_schema(alerts, roles):
    settings, definitions = _settings()
    values = _table(**_pods(), settings=settings, gateway=_gateway(_pods()), **_options(alerts, roles))
    return {"$schema": "http://json-schema.org/draft-07/schema#", **values, "$defs": definitions}
