"""Who is let in where, as docs/access.md has it. Every route needs a line here.

A line is a URL, and who may use each method. `{name}` is one of the world's `ids`. A method that a
line leaves out is refused, or else taken as a GET.
"""

from itertools import product

from django.apps import apps
from django.contrib import admin

ADMINS = {"admin", "superuser"}
USERS = {"outsider", "owner", *ADMINS}
WHO = {
    "anyone": {"nobody", "node", *USERS},
    "users": USERS,
    "managers": {"owner", *ADMINS},
    "owner": {"owner"},
    "admins": ADMINS,
    "superuser": {"superuser"},
    "node": {"node"},
    "writers": {"node", *ADMINS},
    "none": set(),
}

PAGES = """
/healthz                                    GET=anyone
/login/                                     GET=anyone POST=anyone
/logout/                                    POST=users
/password/                                  GET=users POST=users
/tokens/                                    GET=users POST=users
/tokens/{token}/revoke/                     POST=owner
/tokens/approve/?name=a&ending=0000&digest={digest}  GET=users POST=users
/login/sso/                                 GET=anyone
/login/sso/done/                            GET=anyone
/password/reset/                            GET=anyone POST=anyone
/password/set/MQ/no-token/                  GET=anyone POST=anyone
/account/                                   GET=users
/account/link/                              POST=users
/users/                                     GET=admins
/users/new|import|{newcomer}/               GET=superuser POST=superuser
/users/{newcomer}/deactivate/               GET=superuser POST=superuser
/users/{newcomer}/invite|activate/          POST=superuser

/notifications/                             GET=users POST=users
/webhooks/                                  GET=admins
/webhooks/new/                              GET=admins POST=admins
/webhooks/{webhook}/                        GET=admins
/webhooks/{webhook}/change/                 GET=admins POST=admins
/webhooks/{webhook}/test|delete/            POST=admins
/deliveries/{delivery}/send-again/          POST=admins

/                                           GET=users
/status/                                    GET=users
/usage/csv/                                 GET=users
/events|usage/                              GET=users
/metrics                                    GET=users
/new-pool/                                  GET=admins POST=admins
/pools/farm|vault|main|gpu/                 GET=users
/pools/farm/settings|add-nodes/             GET=admins POST=admins
/pools/farm|vault|main|lab/map|history/     GET=users
/pools/farm/join/                           POST=admins
/pools/farm|vault/limits/                   GET=users
/pools/farm/limits/quota|share/             GET=admins POST=admins
/pools/farm|vault|main/maintenance/         GET=users
/pools/farm/maintenance/new/                GET=admins POST=admins
/maintenance/{window}/change/               GET=admins POST=admins
/maintenance/{window}/call-off/             POST=admins
/quotas/{quota}/remove/                     POST=admins
/nodes/{node}|{drained_node}|{private_node}/  GET=users
/nodes/{node}/labels|change|drain/          GET=admins POST=admins
/nodes/{node}/resume|ready/                 POST=admins
/nodes/{node}/more/                         POST=users
/kubernetes/                                GET=admins POST=admins
/pools/kube/                                GET=users
/pools/kube/connection/                     GET=admins
/jobs/{adopted}|{redacted_adopted}/         GET=users
/nodes/{kube_node}/                         GET=users
/slurm/                                     GET=admins POST=admins
/slurm/discoveries/{discovery}/             GET=admins
/submit/                                    GET=users POST=users
/submit/?pool=farm                          GET=managers POST=managers
/submit/?copy={job}                         GET=managers POST=managers
/previews/                                  POST=users
/previews/{preview}/                        GET=owner
/replays/                                   GET=users POST=users
/replays/{replay}/                          GET=users
/replays/{replay}/cancel|delete/            POST=managers
/jobs/                                      GET=users
/jobs/{job}|{running}|{ended}|{mirrored}/   GET=users
/jobs/{redacted}|{behind_redacted}|{in_slurm}/  GET=users
/jobs/{job}/change/                         GET=managers POST=managers
/jobs/{job}/priority|apply|hold|release/    POST=managers
/jobs/{job}/cancel|cancel-array/            POST=managers
/jobs/{lease}/renew|finish/                 POST=managers
/jobs/{lease}/broken/                       GET=managers POST=managers
/jobs/hold|release|cancel/                  GET=users POST=users
/jobs/{job}/follow/                         POST=managers
/arrays/{array}/                            GET=users
/arrays/{array}/hold|release|cancel|cap/    POST=managers
/arrays/{array}/resubmit/                   POST=owner
/jobs/{running}/limit|signal/               GET=managers POST=managers
/jobs/{running}/requeue/                    POST=managers
/jobs/{ended}/resubmit/                     POST=owner

/topologies/                                GET=users
/import-topology/                           GET=users POST=users
/topologies/hall/                           GET=users
/topologies/hall/export/conf/               GET=users
/topologies/hall/check/                     GET=users POST=users
/topologies/hall/revise/                    GET=users POST=managers
/topologies/spare/delete/                   POST=managers
/route-checks/{route_check}/                GET=users
/route-checks/{route_check}/mended/         GET=users POST=managers
/route-checks/{new_check}/cancel/           POST=managers

/profiles/                                  GET=users
/profiles/waste/                            GET=users
/profiles/compare/?run={profile}&run={redacted_slurm_profile}  GET=users
/profiles/{profile}|{redacted_profile}/       GET=users
/profiles/connect|import/                   GET=admins POST=admins
/profiles/connect/{write_token}/revoke/     POST=admins
/profiles/import/{upload}/cancel/           POST=admins

/datasets/                                  GET=users
/register-dataset/                          GET=users POST=users
/datasets/text/                             GET=users
/datasets/text/batch/                       GET=users
/datasets/text/benchmark/                   GET=users POST=users
/datasets/text/check|replace/               GET=managers POST=managers
/datasets/text/accept|delete/               POST=managers
/dataset-checks/{check}/                    GET=users
/dataset-checks/{check}/cancel/             POST=managers
/dataset-benchmarks/{benchmark}/            GET=users
/dataset-benchmarks/{benchmark}/cancel/     POST=managers

/write                                      POST=writers
/api/docs/                                  GET=users
/api/schema/                                GET=users
"""

API = """
no-such-route/                              GET=none
pools|nodes|quotas|shares/                  GET=users POST=admins
pools/short/                                GET=users PATCH=admins DELETE=admins
pools/kube/connection/                      GET=admins
pools/farm/join-token/                      POST=admins
nodes/{node}/                               GET=users PATCH=admins DELETE=admins
pools/farm|vault|main/map/?history=true     GET=users
nodes/{node}/drain|resume|ready/            POST=admins
quotas/{quota}/                             GET=users DELETE=admins
maintenance-windows/                        GET=users POST=admins
maintenance-windows/{window}/               GET=users PATCH=admins DELETE=admins
shares/{share}/                             GET=users
pools/farm|vault|main/history/              GET=users
clusters|events|me|usage/                   GET=users
relay/                                      GET=none
changes/                                    GET=users
changes/pools/farm/                         GET=users
changes/jobs/{job}/                         GET=managers
clusters/lab/                               GET=users
discoveries/                                POST=admins
discoveries/{discovery}/                    GET=admins
node/join/                                  POST=admins
node/sync/                                  POST=node
node/upload/                                GET=none
uploads/                                    POST=users

me/mail/                                    GET=users POST=users
me/token/                                   DELETE=users
users|groups/                               GET=admins POST=superuser
users/newcomer/                             GET=admins PATCH=superuser
users/newcomer/invite|deactivate|activate/  POST=superuser
groups/{group}/                             GET=admins PATCH=superuser DELETE=superuser
user-imports/                               POST=superuser
webhooks/                                   GET=admins POST=admins
webhooks/{webhook}/                         GET=admins PATCH=admins DELETE=admins
webhooks/{webhook}/deliveries/              GET=admins
webhooks/{webhook}/test/                    POST=admins

jobs/                                       GET=users POST=managers
jobs/{job}/                                 GET=users PATCH=managers
jobs/{job}|{behind_redacted}/blockers|why/    GET=users
jobs/{ended}/attempts/                      GET=users
jobs/{running}|{redacted}/profile/            GET=users
jobs/{running}/log/                         GET=managers
jobs/{job}/cancel|hold|release/             POST=managers
jobs/{lease}/renew|finish|broken/           POST=managers
jobs/{ended}/resubmit/                      POST=owner
jobs/{running}/requeue|signal/              POST=managers
jobs/{running}/channels/                    POST=owner
arrays/{array}/                             GET=users PATCH=managers
arrays/{array}/cancel|hold|release/         POST=managers
arrays/{array}/resubmit/                    POST=owner
jobs/hold|release|cancel/                   POST=users
previews/                                   POST=managers
previews/{preview}/                         GET=owner
replays/                                    GET=users POST=users
replays/{replay}/                           GET=users DELETE=managers
replays/{replay}/cancel/                    POST=managers

profiles/                                   GET=users
profiles/csv|waste-by-user|{profile}/       GET=users
profiles/{redacted_slurm_profile}/samples/    GET=users
profile-imports|write-tokens/               GET=admins POST=admins
profile-imports/{upload}/                   GET=admins
profile-imports/{upload}/cancel/            POST=admins
write-tokens/{write_token}/                 GET=admins DELETE=admins

topologies/                                 GET=users POST=managers
topologies/spare/                           GET=users DELETE=managers
topologies/hall/revisions/                  GET=users
topologies/hall/export/yaml/                GET=users
route-checks/                               GET=users POST=users
route-checks/{route_check}/                 GET=users
route-checks/{route_check}/tree|what-if/    GET=users
route-checks/{route_check}/behind/?switch=b GET=users
route-checks/{new_check}/cancel/            POST=managers

datasets|dataset-benchmarks/                GET=users POST=users
datasets/text/                              GET=users DELETE=managers
datasets/text/batch|shards/                 GET=users
datasets/text/accept|replace/               POST=managers
dataset-checks/                             GET=users POST=managers
dataset-checks/{check}/                     GET=users
dataset-checks/{check}/cancel/              POST=managers
dataset-benchmarks/{benchmark}/             GET=users
dataset-benchmarks/{benchmark}/cancel/      POST=managers
"""

ADMIN_SITE = """
/admin/                                     GET=admins
/admin/login/                               GET=anyone POST=anyone
/admin/logout/                              POST=admins
/admin/password_change/                     GET=admins POST=admins
/admin/password_change/done/                GET=admins
/admin/jsi18n|scheduler/                    GET=admins
/admin/autocomplete/?app_label=scheduler&model_name=unixaccount&field_name=user  GET=superuser
/admin/auth/user/{user}/password/           GET=superuser POST=superuser
/admin/r/{job_type}/{job}/                  GET=admins
/admin/no-such-page/                        GET=none
"""

MODELS = {
    "auth.User": ("superuser", "superuser", "superuser"),
    "auth.Group": ("superuser", "superuser", "superuser"),
    "scheduler.UnixAccount": ("superuser", "superuser", "superuser"),
    "scheduler.Pool": ("admins", "admins", "none"),
    **dict.fromkeys(
        ["core", "accounts", "notifications", "scheduler", "topology", "profiling", "datasets"],
        ("admins", "none", "none"),
    ),
}
"""On the admin site, who may see, who may add and change, and who may delete a model or an app."""


def bodies(world):
    """For the calls that would otherwise fail for their input before they ask who is calling."""
    job = {"pool": "farm", "command": "true"}
    topology = {"name": "hall", "text": "SwitchName=a Nodes=n1"}
    report = {"run": "a", "sequence": 1, "now": 1, "listens": True, "attempts": [], "fault": ""}
    return {
        f"/jobs/{world.ids['job']}/priority/": {"priority": -1},
        f"/api/v1/jobs/{world.ids['running']}/signal/": {"signal": "USR1"},
        f"/api/v1/jobs/{world.ids['running']}/channels/": {"to": "terminal"},
        f"/api/v1/jobs/{world.ids['lease']}/broken/": {"reason": "It smokes"},
        "/topologies/hall/revise/": topology,
        "/api/v1/topologies/": topology,
        "/api/v1/jobs/": job,
        "/api/v1/previews/": job,
        "/api/v1/dataset-checks/": {"dataset": "text", "seq_len": 8},
        "/api/v1/node/sync/": report | {"hardware": world.hardware},
    }


def table(world):
    """For each URL, who may use each method."""
    job_type = apps.get_model("contenttypes.ContentType").objects.get(model="job")
    ids = world.ids | {"user": world.owner.pk, "job_type": job_type.pk, "digest": "0" * 64}
    found = {}
    for prefix, text in (("", PAGES + ADMIN_SITE), ("/api/v1/", API), ("", _of_models())):
        for pattern, *cells in map(str.split, filter(None, text.format(**ids).splitlines())):
            rule = {method: WHO[who] for method, who in (cell.split("=") for cell in cells)}
            choices = [part.split("|") for part in (prefix + pattern).split("/")]
            found |= {"/".join(parts): rule for parts in product(*choices)}
    return found


def _of_models():
    text = ""
    for model in filter(admin.site.is_registered, apps.get_models()):
        meta = model._meta
        sees, changes, deletes = MODELS.get(meta.label) or MODELS[meta.app_label]
        row = model._default_manager.first()
        assert row, f"The world has no {meta.label}"
        url = f"/admin/{meta.app_label}/{meta.model_name}"
        text += f"""
{url}/?q=1 GET={sees} POST={sees}
{url}/add/ GET={changes} POST={changes}
{url}/{row.pk}/ GET=admins
{url}/{row.pk}/history/ GET={sees}
{url}/{row.pk}/change/ GET={sees} POST={changes}
{url}/{row.pk}/delete/ GET={deletes} POST={deletes}
"""
    return text
