from django.urls import include, path, re_path

from core.validators import NAME_PATTERN
from scheduler.services import jobs as job_services
from scheduler.services import nodes as node_services
from scheduler.services import reruns, running_jobs
from scheduler.views import arrays, bulk, events, jobs, limits, pools, replays, status, submitting

POOL = rf"^pools/(?P<name>{NAME_PATTERN})/"

urlpatterns = [
    path("", pools.overview, name="overview"),
    path("status/", status.page, name="status"),
    path("metrics", status.Scrape.as_view(), name="metrics"),
    path("new-pool/", pools.create, name="pool-create"),
    re_path(POOL + "$", pools.detail, name="pool"),
    re_path(POOL + "settings/$", pools.change, name="pool-change"),
    re_path(POOL + "add-nodes/$", pools.add_nodes, name="pool-add-nodes"),
    re_path(POOL + "join/$", pools.join_line, name="pool-join"),
    re_path(POOL + "limits/$", limits.detail, name="pool-limits"),
    re_path(POOL + "limits/quota/$", limits.set_quota, name="pool-set-quota"),
    re_path(POOL + "limits/share/$", limits.set_share, name="pool-set-share"),
    path("quotas/<int:pk>/remove/", limits.remove_quota, name="quota-remove"),
    path("nodes/<int:pk>/labels/", pools.label_node, name="node-labels"),
    path("nodes/<int:pk>/drain/", pools.act, {"service": node_services.drain}, "node-drain"),
    path("nodes/<int:pk>/resume/", pools.act, {"service": node_services.resume}, "node-resume"),
    path("", include("scheduler.executors.urls")),
    path("events/", events.listing, name="events"),
    path("submit/", submitting.submit, name="submit"),
    path("previews/", submitting.start_preview, name="preview-start"),
    path("previews/<int:pk>/", submitting.preview, name="preview"),
    path("replays/", replays.listing, name="replays"),
    path("replays/<int:pk>/", replays.detail, name="replay"),
    path("replays/<int:pk>/cancel/", replays.cancel, name="replay-cancel"),
    path("replays/<int:pk>/delete/", replays.delete, name="replay-delete"),
    path("jobs/", jobs.listing, name="jobs"),
    path("jobs/hold/", bulk.confirm, {"action": "hold"}, "jobs-hold"),
    path("jobs/release/", bulk.confirm, {"action": "release"}, "jobs-release"),
    path("jobs/cancel/", bulk.confirm, {"action": "cancel"}, "jobs-cancel"),
    path("jobs/<int:pk>/", jobs.detail, name="job"),
    path("jobs/<int:pk>/change/", submitting.change, name="job-change"),
    path("jobs/<int:pk>/priority/", jobs.change_part, name="job-priority"),
    path("jobs/<int:pk>/apply/", jobs.change_part, name="job-apply"),
    path("jobs/<int:pk>/cancel-array/", jobs.cancel_array, name="job-cancel-array"),
    path("jobs/<int:pk>/resubmit/", jobs.resubmit, name="job-resubmit"),
    path("jobs/<int:pk>/cancel/", jobs.act, {"service": job_services.cancel}, "job-cancel"),
    path("jobs/<int:pk>/hold/", jobs.act, {"service": job_services.hold}, "job-hold"),
    path("jobs/<int:pk>/release/", jobs.act, {"service": job_services.release}, "job-release"),
    path("jobs/<int:pk>/requeue/", jobs.act, {"service": running_jobs.requeue}, "job-requeue"),
    path("jobs/<int:pk>/renew/", jobs.act, {"service": job_services.renew}, "job-renew"),
    path("jobs/<int:pk>/finish/", jobs.act, {"service": job_services.finish}, "job-finish"),
    path("jobs/<int:pk>/follow/", jobs.act, {"service": reruns.follow_reruns}, "job-follow"),
    path("arrays/<int:pk>/", arrays.detail, name="array"),
    path("arrays/<int:pk>/hold/", arrays.act, {"action": "hold"}, "array-hold"),
    path("arrays/<int:pk>/release/", arrays.act, {"action": "release"}, "array-release"),
    path("arrays/<int:pk>/cancel/", arrays.act, {"action": "cancel"}, "array-cancel"),
    path("arrays/<int:pk>/resubmit/", arrays.rerun_failed, name="array-rerun"),
    path("arrays/<int:pk>/cap/", arrays.set_cap, name="array-cap"),
]
