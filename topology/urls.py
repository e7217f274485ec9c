from django.urls import path, re_path

from core.validators import NAME_PATTERN
from topology.views import checks, imports, topologies

TOPOLOGY = rf"^topologies/(?P<name>{NAME_PATTERN})/"

urlpatterns = [
    path("topologies/", topologies.listing, name="topologies"),
    path("import-topology/", imports.import_file, name="topology-import"),
    re_path(TOPOLOGY + "$", topologies.detail, name="topology"),
    re_path(TOPOLOGY + "revise/$", imports.import_file, name="topology-revise"),
    re_path(TOPOLOGY + "delete/$", topologies.delete, name="topology-delete"),
    re_path(TOPOLOGY + "export/(?P<form>conf|yaml)/$", topologies.export, name="topology-export"),
    re_path(TOPOLOGY + "check/$", checks.start, name="route-check-start"),
    path("route-checks/<int:pk>/", checks.detail, name="route-check"),
    path("route-checks/<int:pk>/cancel/", checks.cancel, name="route-check-cancel"),
    path("route-checks/<int:pk>/mended/", checks.repaired, name="route-check-mended"),
]
