"""Reduces an OpenAPI document to what a caller relies on: routes, parameters and fields."""

import re

from tests.release.comparison import REQUIRED


def operations(document):
    return {
        f"{method.upper()} {re.sub(r'{[a-z_]+}', '*', path)}": _operation(document, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def _operation(document, operation):
    def bodies(message, *, is_input):
        return {
            media_type: _schema(document, content.get("schema", {}), is_input=is_input)
            for media_type, content in message.get("content", {}).items()
        }

    parameters = [each for each in operation.get("parameters", []) if each["in"] != "path"]
    return {
        "parameters": {
            f"{each['in']} {each['name']}": _schema(document, each["schema"], is_input=True)
            for each in parameters
        },
        REQUIRED: [each["name"] for each in parameters if each.get("required")],
        "request": bodies(operation.get("requestBody", {}), is_input=True),
        "responses": {
            status: bodies(response, is_input=False)
            for status, response in operation["responses"].items()
        },
    }


def _schema(document, schema, *, is_input):
    """Follows references, so that a component's name does not matter."""

    def reduce(part):
        return _schema(document, part, is_input=is_input)

    if reference := schema.get("$ref"):
        return reduce(document["components"]["schemas"][reference.rpartition("/")[2]])
    kept = ("type", "format", "default", "nullable") if is_input else ("type", "format")
    facts = {key: schema[key] for key in kept if key in schema}
    if "enum" in schema:
        facts["values"] = {repr(value): {} for value in schema["enum"]}
    if "items" in schema:
        facts["items"] = reduce(schema["items"])
    if "properties" in schema:
        facts["fields"] = {name: reduce(part) for name, part in schema["properties"].items()}
        required = schema.get("required", [])
        facts |= {REQUIRED: required} if is_input else {"always": {name: {} for name in required}}
    for part in schema.get("allOf", []):
        facts |= reduce(part)
    if alternatives := schema.get("oneOf"):
        facts["one of"] = dict(enumerate(map(reduce, alternatives)))
    return facts
