from django.urls import path
from rest_framework.routers import SimpleRouter

from scheduler.api import arrays, clusters, forecasts, jobs, limits, pools, workers

router = SimpleRouter()
router.register("pools", pools.PoolViewSet, "api-pool")
router.register("nodes", pools.NodeViewSet, "api-node")
router.register("clusters", clusters.ClusterViewSet, "api-cluster")
router.register("discoveries", clusters.DiscoveryViewSet, "api-discovery")
router.register("jobs", jobs.JobViewSet, "api-job")
router.register("arrays", arrays.ArrayViewSet, "api-array")
router.register("quotas", limits.QuotaViewSet, "api-quota")
router.register("shares", limits.ShareViewSet, "api-share")
router.register("previews", forecasts.PreviewViewSet, "api-preview")
router.register("replays", forecasts.ReplayViewSet, "api-replay")

urlpatterns = [
    *router.urls,
    path("node/join/", workers.Join.as_view()),
    path("node/sync/", workers.Sync.as_view()),
]
