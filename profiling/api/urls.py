from rest_framework.routers import SimpleRouter

from profiling.api import profiles, sources

router = SimpleRouter()
router.register("profiles", profiles.ProfileViewSet, "api-profile")
router.register("profile-imports", sources.ImportViewSet, "api-profile-import")
router.register("write-tokens", sources.WriteTokenViewSet, "api-write-token")
urlpatterns = router.urls
