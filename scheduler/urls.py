from django.urls import path, re_path

from core.validators import NAME_PATTERN
from scheduler.executors import lease
from scheduler.services import jobs as job_services
from scheduler.services import nodes as node_services
from scheduler.views import jobs, pools

POOL = rf"^pools/(?P<name>{NAME_PATTERN})/"

urlpatterns = [
    path("", pools.overview, name="overview"),
    path("new-pool/", pools.create, name="pool-create"),
    re_path(POOL + "$", pools.detail, name="pool"),
    re_path(POOL + "settings/$", pools.change, name="pool-change"),
    re_path(POOL + "add-nodes/$", pools.add_nodes, name="pool-add-nodes"),
    re_path(POOL + "join/$", pools.join_line, name="pool-join"),
    path("nodes/<int:pk>/drain/", pools.act, {"service": node_services.drain}, "node-drain"),
    path("nodes/<int:pk>/resume/", pools.act, {"service": node_services.resume}, "node-resume"),
    path("submit/", jobs.submit, name="submit"),
    path("jobs/", jobs.listing, name="jobs"),
    path("jobs/<int:pk>/", jobs.detail, name="job"),
    path("jobs/<int:pk>/change/", jobs.change, name="job-change"),
    path("jobs/<int:pk>/priority/", jobs.set_priority, name="job-priority"),
    path("jobs/<int:pk>/resubmit/", jobs.resubmit, name="job-resubmit"),
    path("jobs/<int:pk>/cancel/", jobs.act, {"service": job_services.cancel}, "job-cancel"),
    path("jobs/<int:pk>/hold/", jobs.act, {"service": job_services.hold}, "job-hold"),
    path("jobs/<int:pk>/release/", jobs.act, {"service": job_services.release}, "job-release"),
    path("jobs/<int:pk>/renew/", jobs.act, {"service": lease.renew}, "job-renew"),
    path("jobs/<int:pk>/finish/", jobs.act, {"service": lease.finish}, "job-finish"),
]
