"""The pages and API routes that belong to one kind of pool."""

from django.urls import include, path
from rest_framework.routers import SimpleRouter

from scheduler.executors.slurm import api as slurm_api
from scheduler.executors.slurm import views as slurm_views
from scheduler.executors.worker import api as worker_api

router = SimpleRouter()
router.register("clusters", slurm_api.ClusterViewSet, "api-cluster")
router.register("discoveries", slurm_api.DiscoveryViewSet, "api-discovery")

urlpatterns = [
    path("slurm/", slurm_views.listing, name="clusters"),
    path("slurm/discoveries/<int:pk>/", slurm_views.discovery, name="discovery"),
    path("api/v1/", include(router.urls)),
    path("api/v1/node/join/", worker_api.Join.as_view()),
    path("api/v1/node/sync/", worker_api.Sync.as_view()),
    path("write", worker_api.Write.as_view(), name="write"),
]
