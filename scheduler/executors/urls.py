"""The pages and API routes that belong to one kind of pool."""

from django.urls import include, path, re_path
from rest_framework.routers import SimpleRouter

from core.validators import NAME_PATTERN
from scheduler.executors.kubernetes import api as kubernetes_api
from scheduler.executors.kubernetes import views as kubernetes_views
from scheduler.executors.slurm import api as slurm_api
from scheduler.executors.slurm import views as slurm_views
from scheduler.executors.worker import api as worker_api

router = SimpleRouter()
router.register("clusters", slurm_api.ClusterViewSet, "api-cluster")
router.register("discoveries", slurm_api.DiscoveryViewSet, "api-discovery")

urlpatterns = [
    path("slurm/", slurm_views.listing, name="clusters"),
    path("slurm/discoveries/<int:pk>/", slurm_views.discovery, name="discovery"),
    path("kubernetes/", kubernetes_views.connect, name="kubernetes"),
    re_path(
        rf"^pools/(?P<name>{NAME_PATTERN})/connection/$",
        kubernetes_views.connection,
        name="pool-connection",
    ),
    re_path(
        rf"^api/v1/pools/(?P<name>{NAME_PATTERN})/connection/$",
        kubernetes_api.PoolConnection.as_view(),
        name="api-pool-connection",
    ),
    path("api/v1/", include(router.urls)),
    path("api/v1/node/join/", worker_api.Join.as_view()),
    path("api/v1/node/sync/", worker_api.Sync.as_view()),
    path("write", worker_api.Write.as_view(), name="write"),
]
