"""Holds the daemon's replies to its own OpenAPI description."""

import re

import jsonschema


def _closed(schema):
    """The description leaves room for later fields. Today's replies may have none that it lacks."""
    if isinstance(schema, list):
        return [_closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    closed = {key: _closed(value) for key, value in schema.items()}
    return {**closed, "additionalProperties": False} if schema.get("type") == "object" and "properties" in schema \
        else closed


class Description:
    def __init__(self, http):
        self.document = http.get("/api/v1/openapi.json").ok().json()
        self.operations = {(method.upper(), path): operation for path, methods in self.document["paths"].items()
                           for method, operation in methods.items()}

    def resolve(self, item):
        if "$ref" not in item:
            return item
        _, _, section, name = item["$ref"].split("/")
        return self.document["components"][section][name]

    def query_parameters(self, key):
        parameters = map(self.resolve, self.operations[key].get("parameters", []))
        return {parameter["name"] for parameter in parameters if parameter["in"] == "query"}

    def validate(self, schema, value):
        jsonschema.Draft202012Validator(_closed({**schema, "components": self.document["components"]})).validate(value)

    def check(self, method, path, reply):
        """Returns the key of the operation that describes the reply."""
        (key,) = (key for key in self.operations
                  if key[0] == method and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", key[1]), path))
        response = self.resolve(self.operations[key]["responses"]["default" if reply.status >= 400
                                                                  else str(reply.status)])
        for name, header in response.get("headers", {}).items():
            assert name in reply.headers or not header.get("required"), f"{path} lacks {name}"
        content = response.get("content", {})
        if not content:
            assert not reply.body
        elif "*/*" not in content:
            self.validate(content[reply.headers.get_content_type()]["schema"], reply.json())
        return key
