from django.urls import path
from rest_framework.routers import SimpleRouter

from scheduler.api import jobs, pools, workers

router = SimpleRouter()
router.register("pools", pools.PoolViewSet, "api-pool")
router.register("nodes", pools.NodeViewSet, "api-node")
router.register("jobs", jobs.JobViewSet, "api-job")

urlpatterns = [
    *router.urls,
    path("node/join/", workers.Join.as_view()),
    path("node/sync/", workers.Sync.as_view()),
]
