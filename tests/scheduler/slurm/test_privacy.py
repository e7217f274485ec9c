import pytest
from django.contrib.auth.models import User

from profiling.models import ProfileRun
from scheduler.models import Cluster, Job, Pool
from scheduler.services import cycles, jobs, pools, quotas
from tests.profiling.builders import line, take
from tests.scheduler.builders import submit
from tests.scheduler.slurm.recorded import job, poll
from tests.support.api import Api

pytestmark = pytest.mark.django_db
SECRETS = ("alice", "bob", "quentin", "train model", "big-wide", "sweep", "gpu-run", "/home/")


@pytest.fixture
def hidden(cluster, admin, owner, home):
    """The recorded queue with two profiles, made private afterwards. The owner is now quentin."""
    User.objects.filter(pk=owner.pk).update(username="quentin")
    Cluster.objects.update(profile_database="c")
    for number in (5, 99):
        take("".join(line("RSS=9i,CPUTime=1", at, job=number, user="alice") for at in range(9)))
    poll(cluster)
    for pool in Pool.objects.all():
        pools.change(pool, by=admin, private=True)


def everything(client):
    runs = list(ProfileRun.objects.values_list("pk", flat=True))
    urls = ["/", "/jobs/", "/jobs/?state=active", "/api/v1/jobs/", "/api/v1/shares/", "/profiles/"]
    urls += ["/profiles/waste/", "/profiles/compare/?" + "&".join(f"run={pk}" for pk in runs)]
    urls += [f"/api/v1/profiles/{rest}" for rest in ("", "csv/", "waste-by-user/")]
    for pool in Pool.objects.all():
        urls += [pool.get_absolute_url(), f"{pool.get_absolute_url()}limits/"]
    for pk in Job.objects.exclude(array_index__gt=3).values_list("pk", flat=True):
        urls += [f"/jobs/{pk}/", *(f"/api/v1/jobs/{pk}/{part}" for part in ("why/", "blockers/"))]
    for run in ProfileRun.objects.all():
        urls += [run.get_absolute_url(), f"/api/v1/profiles/{run.pk}/samples/"]
        urls += [f"/api/v1/jobs/{run.local_job}/profile/"] if run.local_job else []
    answers = {url: client.get(url) for url in urls}
    assert {url for url, answer in answers.items() if answer.status_code != 200} == set()
    return {url: answer.getvalue().decode() for url, answer in answers.items()}


def found_in(pages, secrets):
    return {(url, word) for url, page in pages.items() for word in secrets if word in page}


def test_an_outsider_sees_no_name_and_no_owner_anywhere(hidden, outsider, admin, browse):
    assert found_in(everything(browse(outsider)), SECRETS) == set()
    assert {word for _, word in found_in(everything(browse(admin)), SECRETS)} == set(SECRETS)


def test_an_owner_sees_their_own(hidden, owner, browse):
    for url in ("/pools/main/", "/api/v1/jobs/", "/profiles/", job("12").get_absolute_url()):
        page = browse(owner).get(url).text
        assert ("train model v2" in page, "sweep" in page, "bob" in page) == (True, False, False)


@pytest.mark.parametrize(
    "query",
    [
        *("jobs/?q=train", "jobs/?q=bob", "jobs/?owner=bob", "jobs/?owner=quentin"),
        *("profiles/?q=train", "profiles/?user=alice", "profiles/?name=train model v2"),
    ],
)
def test_a_filter_finds_nothing_that_is_hidden(hidden, admin, outsider, query):
    assert Api(admin).get(query).json()["count"] > 0
    assert Api(outsider).get(query).json()["count"] == 0


@pytest.mark.parametrize("column", ["name", "owner"])
def test_sorting_gives_nothing_away(hidden, admin, outsider, column):
    theirs, all_known = (
        [each["id"] for each in Api(user).get(f"jobs/?sort={column}").json()["results"]]
        for user in (outsider, admin)
    )
    assert theirs == sorted(theirs) != all_known


def test_a_profile_is_private_before_its_job_is_known(hidden, outsider):
    run = take(line(job=500, user="bob"))
    assert Api(outsider).get(f"profiles/{run.pk}/").json()["user"] == ""


def test_any_pool_can_be_private(farm, node, admin, owner, outsider, browse, home):
    User.objects.filter(pk=owner.pk).update(username="quentin")
    pools.change(farm, by=admin, private=True, fair_share=True)
    quotas.put(by=admin, pool=farm, max_jobs=1)
    submit(farm, owner, name="sweep")
    jobs.change(waiting := submit(farm, owner, name="big-wide"), by=owner, name="gpu-run")
    cycles.run(farm.pk)
    assert found_in(everything(browse(outsider)), SECRETS) == set()
    assert "its owner has a quota of 1 job" in browse(outsider).get(f"/jobs/{waiting.pk}/").text
    assert "sweep" in browse(owner).get("/profiles/").text
    pools.change(farm, by=admin, private=False)
    assert "sweep" in browse(outsider).get("/profiles/").text
