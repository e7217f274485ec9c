import pytest
from django.contrib.auth.models import Group

from scheduler.models import Job, Submission
from scheduler.services import cycles, pools
from tests.scheduler.builders import fresh, lease_pool, queue, submit
from tests.support.api import Api

pytestmark = pytest.mark.django_db


@pytest.fixture
def api(owner):
    return Api(owner)


def test_a_submission_is_answered_as_a_later_get_is(api, farm, node):
    response = api.post("jobs/", {"pool": "farm", "command": " echo hi\n"})
    job = response.json()
    assert response.status_code == 201
    assert api.get(f"jobs/{job['id']}/").json() == job
    defaults = {"priority": 0, "nodes": 1, "cpus": 1, "memory_mb": None, "gpus": 0, "env": {}}
    so_far = {"state": "queued", "reason": None, "placement": [], "exit_code": None}
    assert job.items() >= (defaults | so_far | {"command": " echo hi\n"}).items()


def test_a_list_is_answered_with_a_list_in_order(api, lab):
    answer = api.post("jobs/", [{"pool": "lab", "name": name} for name in "abc"]).json()
    assert [job["name"] for job in answer] == ["a", "b", "c"]
    assert [job["id"] for job in answer] == sorted(job["id"] for job in answer)


@pytest.mark.parametrize("wrong", [{"cpus": 0}, {"priority": 21}])
def test_a_list_is_all_or_nothing_and_its_errors_name_the_item(api, lab, wrong):
    response = api.post("jobs/", [{"pool": "lab"}, {"pool": "lab", **wrong}])
    assert response.status_code == 400
    assert {item: list(errors) for item, errors in response.json().items()} == {"1": list(wrong)}
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"pool": "nowhere"}, "no pool called 'nowhere'"),
        ({"pool": 1}, "Give its name"),
        ({"pool": "a\x00"}, "Null characters"),
        ({"command": " \n"}, "Say what to run"),
        ({"command": None}, "Say what to run"),
        ({"command": ["ls", "-l"]}, "Not a valid string"),
        ({"name": "two\nlines"}, "one line"),
        ({"name": "x" * 201}, "200 characters"),
        ({"cpus": 0}, "greater than or equal to 1"),
        ({"cpus": 1.5}, "integer"),
        ({"cpus": 10**30}, "less than or equal"),
        ({"gpus": -1}, "greater than or equal to 0"),
        ({"nodes": None}, "null"),
        ({"memory_mb": "4G"}, "integer"),
        ({"time_limit_s": 0}, "greater than or equal to 1"),
        ({"priority": 21}, "The most that you may ask in farm is 20"),
        ({"workdir": "here"}, "starts with /"),
        ({"env": ["A=1"]}, "maps names to text"),
        ({"env": {"A=B": "1"}}, "cannot be the name"),
        ({"env": {"A": 1}}, "must be text"),
        ({"env": {"A": "x" * 200_000}}, "128 KB"),
        ({"owner": "admin"}, "read-only"),
        ({"memory": 100}, "Did you mean memory_mb?"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_names_its_field_and_stores_nothing(api, farm, wrong, words):
    response = api.post("jobs/", {"pool": "farm", "command": "true"} | wrong)
    assert response.status_code == 400
    [(field, [message])] = response.json().items()
    assert (field, words in message) == (*wrong, True)
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    "body",
    ["{", "null", "7", '"x"', "[]", "[7]", "[[]]", "[" * 100_000, '{"\\ud800": 1}', b"\xff"],
    ids=lambda body: ascii(body[:12]),
)
def test_a_body_that_is_no_job_gets_a_400(api, body):
    assert api.post("jobs/", body, content_type="application/json").status_code == 400


def test_a_lease_has_no_command(api, lab):
    assert "runs no command" in api.post("jobs/", {"pool": "lab", "command": "ls"}).text


def test_a_script_saved_on_windows_is_stored_clean(api, farm):
    job = api.post("jobs/", {"pool": "farm", "command": "\ufeff#!/bin/sh\r\nls\r\n"}).json()
    assert job["command"] == "#!/bin/sh\nls\n"


def test_the_pools_default_memory_fills_in(api, lab, admin):
    pools.change(lab, by=admin, default_memory_mb=512)
    answer = api.post("jobs/", [{"pool": "lab"}, {"pool": "lab", "memory_mb": 9}]).json()
    assert [job["memory_mb"] for job in answer] == [512, 9]


def test_a_job_that_can_never_fit_is_accepted_with_that_reason_at_once(api, lab):
    response = api.post("jobs/", [{"pool": "lab"}, {"pool": "lab", "cpus": 12}])
    assert response.status_code == 201
    assert [job["reason"] and job["reason"]["code"] for job in response.json()] == [
        None,
        "never_fits",
    ]


def test_a_repeated_key_returns_the_same_jobs(api, lab, outsider):
    def post(client, body):
        return client.post("jobs/", body, headers={"Idempotency-Key": "build-7"})

    assert post(api, {"pool": "lab", "priority": 99}).status_code == 400
    assert not Submission.objects.exists()
    first, again = (post(api, [{"pool": "lab"}] * 2) for _ in range(2))
    assert (again.status_code, again.json()) == (201, first.json())
    assert post(api, {"pool": "lab", "cpus": 2}).status_code == 409
    assert Job.objects.count() == 2
    assert post(Api(outsider), {"pool": "lab"}).status_code == 201


def test_a_pool_says_which_groups_may_submit(lab, admin, owner, outsider):
    group = Group.objects.create(name="vision")
    owner.groups.add(group)
    pools.change(lab, by=admin, groups=[group])
    answers = [Api(who).post("jobs/", {"pool": "lab"}) for who in (owner, admin, outsider)]
    assert [answer.status_code for answer in answers] == [201, 201, 403]
    assert "Only members of vision" in answers[2].text


def test_an_admin_may_ask_any_priority(lab, admin):
    assert Api(admin).post("jobs/", {"pool": "lab", "priority": 999}).status_code == 201


def test_only_the_owner_and_admins_see_command_environment_and_output(farm, admin, owner, outsider):
    job = queue(farm, owner, command="secret", env={"KEY": "secret"}, workdir="/secret")
    for who, may in ((owner, True), (admin, True), (outsider, False)):
        for path in ("jobs/", f"jobs/{job.pk}/"):
            assert Api(who).get(path).text.count("secret") == (3 if may else 0)
        assert Api(who).get(f"jobs/{job.pk}/log/").status_code == (200 if may else 403)
    assert Api(outsider).get("jobs/?q=secret").json()["results"] == []


@pytest.mark.parametrize("call", ["cancel", "hold", "release", "renew", "finish"])
def test_only_the_owner_and_admins_change_a_job(lab, admin, owner, outsider, call):
    job = queue(lab, owner)
    assert Api(outsider).patch(f"jobs/{job.pk}/", {"priority": 1}).status_code == 403
    assert Api(outsider).post(f"jobs/{job.pk}/{call}/").status_code == 403
    assert job.events.count() == 1
    assert Api(admin).post(f"jobs/{job.pk}/{call}/").status_code == 200


def test_hold_and_release(api, lab, owner):
    job = queue(lab, owner)
    held = api.post(f"jobs/{job.pk}/hold/").json()
    assert (held["state"], held["reason"]["code"]) == ("queued", "held")
    cycles.run(lab.pk)
    assert api.post(f"jobs/{job.pk}/release/").json()["reason"] is None
    cycles.run(lab.pk)
    assert fresh(job).state == "running"
    assert api.post(f"jobs/{job.pk}/hold/").status_code == 409


def test_cancelling_twice_is_harmless_but_an_ended_job_stays_as_it_ended(api, lab, owner):
    queued, done = queue(lab, owner, cpus=99), submit(lab, owner)
    for _ in range(2):
        answer = api.post(f"jobs/{queued.pk}/cancel/").json()
        assert (answer["state"], answer["reason"]) == ("cancelled", None)
    api.post(f"jobs/{done.pk}/finish/")
    assert api.post(f"jobs/{done.pk}/cancel/").status_code == 409


def test_patch_changes_a_queued_job_and_says_so_in_its_history(api, lab, admin, owner):
    job = queue(lab, owner, cpus=12)
    lease_pool(admin, "big", cpus=16)
    answer = api.patch(f"jobs/{job.pk}/", {"pool": "big", "priority": 5}).json()
    assert (answer["pool"], answer["effective_priority"], answer["reason"]) == ("big", 5, None)
    assert job.events.last().text == "Changed pool from lab to big, priority from 0 to 5"
    assert (
        api.patch(f"jobs/{job.pk}/", answer | {"gpus": 1}).json()["reason"]["code"] == "never_fits"
    )


@pytest.mark.parametrize(
    ("change", "field"),
    [({"priority": 21}, "priority"), ({"pool": "lab"}, "command"), ({"command": "id"}, "command")],
)
def test_patch_follows_the_rules_for_submitting(api, farm, lab, owner, change, field):
    job = queue(farm, owner)
    response = api.patch(f"jobs/{job.pk}/", change | {"cpus": 2})
    assert (response.status_code, list(response.json())) == (400, [field])
    assert fresh(job).cpus == 1


def test_an_owner_can_edit_a_job_that_an_admin_has_raised(api, lab, admin, owner):
    job = queue(lab, owner)
    Api(admin).patch(f"jobs/{job.pk}/", {"priority": 99})
    assert api.patch(f"jobs/{job.pk}/", {"cpus": 2}).status_code == 200


def test_a_running_job_cannot_be_changed(api, lab, owner):
    assert api.patch(f"jobs/{submit(lab, owner).pk}/", {"cpus": 2}).status_code == 409


def test_lists_filter_sort_and_page(api, lab, farm, owner, outsider):
    a, b, c = submit(lab, owner, name="Alpha"), queue(lab, outsider, priority=3), queue(farm, owner)

    def found(query):
        return [job["id"] for job in api.get(f"jobs/?{query}").json()["results"]]

    assert found("pool=lab") == [b.pk, a.pk]
    assert found("state=queued&owner=owner") == [c.pk]
    assert found("q=alph") == found(f"q=%23{a.pk}") == [a.pk]
    assert found("sort=-priority&page_size=2") == [b.pk, a.pk]
    assert api.get(api.get("jobs/?page_size=2").json()["next"]).json()["next"] is None
    assert list(api.get("jobs/?state=asleep").json()) == ["state"]


@pytest.mark.parametrize("path", ["jobs/999/", "jobs/x/", f"jobs/{'9' * 30}/log/", "nothing/"])
def test_what_is_not_there_is_a_404_in_json(api, path):
    response = api.get(path, headers={"Accept": "text/plain, */*"})
    assert (response.status_code, "detail" in response.json()) == (404, True)
