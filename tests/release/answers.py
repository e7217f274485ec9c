"""Asks a server every GET of the release's API, about every object that it holds."""

import csv
import io
import json
import re

from prometheus_client.parser import text_string_to_metric_families

QUERIES = {
    "/api/v1/datasets/{name}/batch/": "?split=train&seq_len=16&step=3",
    "/api/v1/route-checks/{id}/behind/": "?switch=a",
}
BY_THE_CLOCK = {"expected_start", "forecast_note", "lease_expires_at", "stale"}
"""Fields that change while nothing happens, as when a forecast grows too old to be shown.

Only their presence is compared.
"""


def paths_of_every_object(service):
    """Takes the routes from the server's OpenAPI document, and the objects from its lists."""
    document = service.get(f"{service.url}/api/schema/?format=json")
    routes = [route for route, methods in document["paths"].items() if "get" in methods]
    paths = {
        route: [path + QUERIES.get(route, "") for path in _fill(service, route, routes)]
        for route in routes
    }
    unanswered = [
        route
        for route in routes
        if not any(service.api.get(service.url + path).is_success for path in paths[route])
    ]
    assert not unanswered, f"no stored object answers {unanswered}"
    return [path for route in routes for path in paths[route]]


def _fill(service, route, routes):
    if not (found := re.match(r"/api/v1/([\w-]+)/{(\w+)}", route)):
        return [route]
    collection, key = found.groups()
    values = [1]  # Arrays and some runs have no list, and the site has one of each.
    if f"/api/v1/{collection}/" in routes:
        values = [each[key] for each in service.get(f"{collection}/")["results"]]
    paths = [route.replace(f"{{{key}}}", str(value)) for value in values]
    return [re.sub(r"{\w+}", "yaml", path) for path in paths]  # A topology's export format.


def ask(service, paths, token):
    def answer(path):
        response = service.api.get(service.url + path, headers={"Authorization": f"Bearer {token}"})
        if not response.is_success:
            return {"status": response.status_code}
        body = response.text.replace(str(service.home), "HOME")  # A restore may go elsewhere.
        if response.headers["Content-Type"] == "application/json":
            body = json.loads(body, object_hook=_without_the_clock)
        if response.headers["Content-Type"].startswith("text/csv"):
            # By position, so that a column may be added only at the end.
            body = [dict(enumerate(row)) for row in csv.reader(io.StringIO(body))]
        return {"status": response.status_code, "body": body}

    return {path: answer(path) for path in paths}


def _without_the_clock(fields):
    return {name: "" if name in BY_THE_CLOCK else value for name, value in fields.items()}


def metrics(service):
    """Each metric's type, and the names of its samples and their labels."""
    text = service.api.get(f"{service.url}/metrics").raise_for_status().text
    return {
        family.name: {"type": family.type}
        | {sample.name: {label: {} for label in sample.labels} for sample in family.samples}
        for family in text_string_to_metric_families(text)
    }
