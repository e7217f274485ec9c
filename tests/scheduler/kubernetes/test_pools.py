"""A Kubernetes pool's settings, submissions and pages, with no cluster."""

from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from scheduler import executors, tasks
from scheduler.forecasting import job_forecasts
from scheduler.models import Job, JobForecast, KubernetesLink, Pool
from scheduler.services import cycles
from tests.support.api import Api

pytestmark = pytest.mark.django_db
POOL = {"name": "k8s", "executor": "kubernetes"}


def test_only_a_superuser_may_name_a_kubeconfig_and_only_admins_see_it(browse, owner):
    staff, root = (
        User.objects.create_user("staff", is_staff=True),
        User.objects.create_superuser("root"),
    )
    assert Api(staff).post("pools/", POOL | {"kubeconfig": "/etc/kube"}).status_code == 403
    form = {
        "name": "k8s",
        "kubeconfig": "/etc/kube",
        "namespaces": "ci, ml",
        "namespace_owners": "ml=owner",
    }
    assert "only a superuser may name one" in browse(staff).post("/kubernetes/", form).text
    assert "has not been read yet" in browse(root).post("/kubernetes/", form, follow=True).text
    for name in ("kubeconfig", "context"):
        assert Api(staff).patch("pools/k8s/", {name: "/other"}).status_code == 403
    shown = Api(staff).patch("pools/k8s/", {"policy": "backfill"}).json()
    assert (shown["namespaces"], shown["namespace_owners"]) == (["ci", "ml"], {"ml": "owner"})
    assert (shown["kubeconfig"], Api(owner).get("pools/k8s/").json()["kubeconfig"]) == (
        "/etc/kube",
        "",
    )


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"namespaces": ["../secrets"]}, "is no namespace"),
        ({"namespace_owners": {"other": "admin"}}, "is not one of the pool's namespaces"),
        ({"namespace_owners": {"default": "ghost"}}, "There is no user called ghost"),
        ({"executor": "worker", "namespaces": ["default"]}, "has no such setting"),
    ],
)
def test_bad_settings_are_refused(admin, settings, words):
    assert words in Api(admin).post("pools/", POOL | settings).text


@pytest.mark.parametrize(
    ("fields", "refused"),
    [
        ({"image": ""}, "image"),
        ({"image": "two words"}, "image"),
        ({"pool": "plain"}, "image"),
        ({"workdir": "/data"}, "workdir"),
        ({"command": "#SBATCH -n 4\nsrun hostname"}, "sbatch"),
        ({"command": "#!/usr/bin/perl\nprint 1"}, "command"),
        ({"warning_signal": "USR1", "time_limit_s": 99}, "warning_signal"),
    ],
)
def test_what_a_container_cannot_honour_is_refused(admin, fields, refused):
    api = Api(admin)
    api.post("pools/", POOL), api.post("pools/", {"name": "plain"})
    job = {"pool": "k8s", "image": "work", "command": "true"}
    assert list(api.post("jobs/", job | fields).json()) == [refused]


def test_the_form_submits_an_image_and_a_pool_without_its_worker_says_so(admin, browse):
    Api(admin).post("pools/", POOL)
    form = {"pool": "k8s", "image": "python:3", "command": "true", "priority": 0}
    browse(admin).post("/submit/", form | {"nodes": 1, "cpus": 1, "gpus": 0})
    KubernetesLink.objects.update(held_until=timezone.now() - timedelta(minutes=1))
    tasks.tick()
    cycles.run(Pool.objects.get().pk)
    job = Job.objects.get()
    assert (job.image, job.reason.code) == ("python:3", "paused")
    assert "kubernetes worker is not running" in browse(admin).get(job.get_absolute_url()).text


def test_an_adopted_job_follows_its_object_but_for_its_priority(admin, browse):
    executors.get("kubernetes").seed_demo(admin)
    api, job = Api(admin), Job.objects.get(name="notebook")
    assert "Job sandbox/notebook. Change it there" in api.patch(f"jobs/{job.pk}/", {"cpus": 1}).text
    assert api.patch(f"jobs/{job.pk}/", {"priority": 3}).json()["owner"] is None
    job_forecasts.of(job)
    tasks.look_ahead(JobForecast.objects.get().pk)
    assert JobForecast.objects.get().result["start"]
    assert "no owner" in browse(admin).get(job.get_absolute_url()).text
    node = job.pool.nodes.first()
    assert "follow Kubernetes" in api.post(f"nodes/{node.pk}/drain/").text
