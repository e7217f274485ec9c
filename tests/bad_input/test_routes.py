"""Every route, with each method, as each kind of caller. rules.py says what should happen."""

import json
import re
from collections import defaultdict
from urllib.parse import urlencode, urlsplit

from django.db import connection
from django.test import Client
from django.urls import URLResolver, get_resolver, resolve

from core.services import tokens
from tests.bad_input import THOROUGH, rules
from tests.bad_input.world import ADMINS_SECRETS, MARKUP, OWNERS_SECRETS, PRIVATE_NAMES, undone

METHODS = ("GET", "POST", "DELETE", "PATCH", "PUT", "HEAD")
MAY_KNOW = dict.fromkeys(OWNERS_SECRETS, rules.WHO["managers"])
MAY_KNOW |= dict.fromkeys(PRIVATE_NAMES + ADMINS_SECRETS, rules.ADMINS)
WRITE = re.compile(r'(?:INSERT (?:OR IGNORE )?INTO|UPDATE|DELETE FROM) "(\w+)"')


class Caller:
    """Has both a session and a token, so that each route finds the one that it takes."""

    def __init__(self, user=None, secret=None):
        self.client = Client(raise_request_exception=False)
        if user:
            self.client.force_login(user)
            tokens.use(secret := tokens.issue(user=user, name="test"))
        self.headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        self.cookies = {name: each.value for name, each in self.client.cookies.items()}

    def call(self, method, url, body):
        """The answer and the tables that it wrote to, with all of its effects undone."""
        written = set()

        def note(execute, sql, *rest):
            written.update(WRITE.findall(sql))
            return execute(sql, *rest)

        content = (urlencode(body), "application/x-www-form-urlencoded")
        if url.startswith("/api/"):
            content = (json.dumps(body), "application/json")
        self.client.cookies.clear()
        self.client.cookies.load(self.cookies)
        with undone(), connection.execute_wrapper(note):
            answer = self.client.generic(method, url, *content, headers=self.headers)
            answer.body = answer.getvalue().decode()
        return answer, written


def callers(world):
    users = {name: Caller(getattr(world, name)) for name in rules.USERS}
    return users | {"nobody": Caller(), "node": Caller(secret=world.node_secret)}


def routes(patterns, prefix=""):
    for each in patterns:
        route = prefix + str(each.pattern).removeprefix("^" * bool(prefix))
        yield from routes(each.url_patterns, route) if isinstance(each, URLResolver) else [route]


def is_let_in(answer, written):
    if answer.status_code == 302 and not written:
        # The admin site sends others from its sign-out to its first page, and from there on.
        at_the_door = answer.url.startswith(("/login/?next=", "/admin/login/"))
        return not at_the_door and answer.request["PATH_INFO"] != "/admin/logout/"
    refused_on_a_form = "Only its owner and admins may change" in answer.body
    return answer.status_code not in (401, 403, 404, 405) and not refused_on_a_form


def calls(url, rule):
    """Each caller with each method that has a rule, and one caller with each of the others."""
    names = ["nobody", "node", "outsider", "owner", "admin"]
    names += ["superuser"] * (rules.WHO["superuser"] in rule.values())
    # A page takes all but POST as a GET, and would be drawn once more for each.
    is_page = not url.startswith("/api/v1/")
    one = "outsider" if is_page and "GET" in rule else "admin"
    for method in METHODS[:3] if is_page and not THOROUGH else METHODS:
        yield from ((name, method) for name in (names if method in rule or THOROUGH else [one]))


def faults(name, method, rule, answer, written, written_by_get):
    if answer.status_code >= 500:
        yield f"fails: {answer.exc_info}"
    let_in, may = is_let_in(answer, written), name in rule.get(method, ())
    only_reads = answer.status_code in (200, 302) and written <= written_by_get
    taken_as_get = method not in rule and name in rule.get("GET", ()) and only_reads
    if let_in != may and not taken_as_get:
        yield f"is {'let in' if let_in else 'refused'} with {answer.status_code}"
    if written and not let_in:
        yield f"is refused, but writes to {written}"
    for secret, who in MAY_KNOW.items():
        if secret in answer.body and name not in who:
            yield f"learns {secret}"
    is_html = answer.get("Content-Type", "").startswith("text/html")
    if is_html and any(part in answer.body for part in (MARKUP[:3], MARKUP[3:])):
        yield "gets a name as markup"


def test_every_route_lets_in_whom_its_rule_names_and_keeps_secrets(world):
    table, bodies, everyone = rules.table(world), rules.bodies(world), callers(world)
    ruled = {resolve(urlsplit(url).path).route for url in table}
    assert set(routes(get_resolver().url_patterns)) - ruled == set()

    found, shown = [], set()
    for url, rule in table.items():
        by_get = defaultdict(set)
        for name, method in calls(url, rule):
            answer, written = everyone[name].call(method, url, bodies.get(url, {}))
            by_get[name] |= written if method == "GET" else set()
            wrong = faults(name, method, rule, answer, written, by_get[name])
            found += [f"{method} {url}: {name} {fault}" for fault in wrong]
            shown |= {secret for secret in MAY_KNOW if secret in answer.body}
    assert not found, "\n".join(found)
    assert shown == MAY_KNOW.keys()
