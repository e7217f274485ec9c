from django.urls import path
from rest_framework.routers import SimpleRouter

from scheduler.api import (
    arrays,
    bulk,
    changes,
    events,
    forecasts,
    jobs,
    limits,
    maintenance,
    me,
    node_map,
    nodes,
    pools,
    uploads,
    usage,
)

router = SimpleRouter()
router.register("pools", pools.PoolViewSet, "api-pool")
router.register("nodes", nodes.NodeViewSet, "api-node")
router.register("events", events.EventViewSet, "api-event")
router.register("jobs", jobs.JobViewSet, "api-job")
router.register("arrays", arrays.ArrayViewSet, "api-array")
router.register("quotas", limits.QuotaViewSet, "api-quota")
router.register("shares", limits.ShareViewSet, "api-share")
router.register("maintenance-windows", maintenance.MaintenanceWindowViewSet, "api-window")
router.register("previews", forecasts.PreviewViewSet, "api-preview")
router.register("replays", forecasts.ReplayViewSet, "api-replay")

urlpatterns = [
    path("me/", me.Me.as_view(), name="api-me"),
    path("changes/", changes.PoolChanges.as_view(), name="api-changes"),
    path("changes/pools/<name>/", changes.PoolChanges.as_view(), name="api-changes"),
    path("changes/jobs/<int:pk>/", changes.JobChanges.as_view(), name="api-job-changes"),
    path("pools/<str:name>/map/", node_map.PoolMap.as_view(), name="api-pool-map"),
    path("pools/<str:name>/history/", usage.PoolHistory.as_view(), name="api-pool-history"),
    path("uploads/", uploads.Uploads.as_view(), name="api-uploads"),
    path("node/upload/", uploads.ArchiveOfJob.as_view(), name="api-node-upload"),
    path("usage/", usage.Usage.as_view(), name="api-usage"),
    path("jobs/hold/", bulk.BulkViewSet.as_view({"post": "hold"}), name="api-jobs-hold"),
    path("jobs/release/", bulk.BulkViewSet.as_view({"post": "release"}), name="api-jobs-release"),
    path("jobs/cancel/", bulk.BulkViewSet.as_view({"post": "cancel"}), name="api-jobs-cancel"),
    *router.urls,
]
