"""Builds the OpenAPI document from the types that validate the requests, and from the bandit's settings."""

from importlib.metadata import version
from typing import Any

import msgspec

from linucb.events import Recommendation
from linucb.gateway.messages import Accepted, ArmRequest, Error, Fallback, recommend_request, rewards_request
from linucb.limits import MAX_ID_LENGTH, max_arm_features
from linucb.settings.service import Settings

RECOMMEND_PATH, REWARDS_PATH, ARM_PATH = "/v1/recommend", "/v1/rewards", "/v1/arms/{id}"

Schema = dict[str, Any]

_ERRORS = {
    401: "The bearer token is missing or wrong.",
    403: "The token, the host or the origin is not allowed here.",
    413: "The body is too large.",
    422: "The request is invalid, or the service refused it.",
    429: "Too many requests are waiting.",
    503: "Kafka did not take the write.",
}
_RECOMMEND_ERRORS = {
    409: "A request with this `event_id` is still waiting.",
    504: "No recommendation came in time, and the request has no baseline.",
}
_ARM_ID = {
    "name": "id",
    "in": "path",
    "required": True,
    "schema": {"type": "string", "minLength": 1, "maxLength": MAX_ID_LENGTH},
}


def openapi_document(settings: Settings) -> Schema:
    requests = [recommend_request(settings), rewards_request(settings.rewards), ArmRequest]
    types = [*requests, Recommendation, Fallback, Accepted, Error]
    references, schemas = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    context, rewards, arm, recommendation, fallback, accepted, error = references
    _narrow(schemas, settings)

    def operation(name: str, summary: str, body: Schema, replies: Schema, errors: dict[int, str], token: str) -> Schema:
        failures = {str(status): _described(text, error) for status, text in sorted(errors.items())}
        return {
            "operationId": name,
            "summary": summary,
            "security": [{token: []}] if token else [],
            "requestBody": {"required": body is not arm, "content": {"application/json": {"schema": body}}},
            "responses": replies | failures,
        }

    token = "token" if settings.gateway.token or settings.gateway.token_file else ""
    answered = {"200": _described("The recommendation, or else the baseline.", {"anyOf": [recommendation, fallback]})}
    written = {"202": _described("Kafka has it.", accepted)}
    ask = operation("recommend", "Ask for a recommendation", context, answered, _ERRORS | _RECOMMEND_ERRORS, token)
    reward = operation("sendRewards", "Send a reward, or a list of them", rewards, written, _ERRORS, token)
    edit = operation("setArm", "Add, change, pause or retire an arm", arm, written, _ERRORS, "editorToken")
    bearer = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "linucb-service", "version": version("linucb-service")},
        "paths": {
            RECOMMEND_PATH: {"post": ask},
            REWARDS_PATH: {"post": reward},
            ARM_PATH: {"put": edit | {"parameters": [_ARM_ID]}},
        },
        "components": {"schemas": schemas, "securitySchemes": {"token": bearer, "editorToken": bearer}},
    }


def _described(description: str, schema: Schema) -> Schema:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _narrow(schemas: dict[str, Schema], settings: Settings) -> None:
    """Adds the limits that depend on the settings, which the types cannot express."""
    amount = {"type": "number", "minimum": 0, "maximum": settings.rewards.max}
    schemas["Reward"]["properties"]["reward"]["anyOf"] = [amount, {"const": -1}, {"type": "boolean"}]
    for choice in schemas["ArmRequest"]["properties"]["features"]["anyOf"]:
        if choice["type"] == "array":
            choice["maxItems"] = 0 if settings.arm_features.named else max_arm_features(settings.features.width)
