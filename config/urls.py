from django.contrib import admin
from django.urls import include, path, re_path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from core.api.views import no_such_route

admin.site.site_header = admin.site.site_title = "Shunter admin"

handler400 = "core.outages.bad_request"
handler500 = "core.outages.server_error"

urlpatterns = [
    path("", include("core.urls")),
    path("", include("accounts.urls")),
    path("", include("notifications.urls")),
    path("", include("scheduler.urls")),
    path("", include("topology.urls")),
    path("", include("profiling.urls")),
    path("", include("datasets.urls")),
    path("api/v1/", include("scheduler.api.urls")),
    path("api/v1/", include("profiling.api.urls")),
    path("api/v1/", include("topology.api")),
    path("api/v1/", include("datasets.api")),
    path("api/v1/", include("notifications.api")),
    path("api/v1/", include("accounts.api")),
    re_path(r"^api/v1/(?:.*/)?$", no_such_route),
    path("api/schema/", SpectacularAPIView.as_view(), name="schema"),
    path("api/docs/", SpectacularSwaggerSplitView.as_view(), name="api-docs"),
    path("admin/", admin.site.urls),
]
