from django.contrib.auth import views as auth_views
from django.urls import path

from core import views
from core.relay import views as relay

urlpatterns = [
    path("healthz", views.health, name="health"),
    path("api/v1/relay/", relay.connect, name="relay"),
    path("logout/", auth_views.LogoutView.as_view(), name="logout"),
    path("password/", views.PasswordChange.as_view(), name="password"),
    path("tokens/", views.token_list, name="tokens"),
    path("tokens/<int:pk>/revoke/", views.token_revoke, name="token-revoke"),
]
