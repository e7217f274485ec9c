from django.urls import path

from profiling.views import lists, runs, sources

urlpatterns = [
    path("profiles/", lists.listing, name="profiles"),
    path("profiles/waste/", lists.waste, name="profile-waste"),
    path("profiles/compare/", runs.compare, name="profile-compare"),
    path("profiles/<int:pk>/", runs.detail, name="profile"),
    path("profiles/connect/", sources.connect, name="profile-connect"),
    path("profiles/connect/<int:pk>/revoke/", sources.revoke, name="write-token-revoke"),
    path("profiles/import/", sources.import_file, name="profile-import"),
    path("profiles/import/<int:pk>/cancel/", sources.cancel_import, name="profile-import-cancel"),
]
