"""Tells a caller whose token it holds."""

from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from core.access import is_admin, user_of
from scheduler.api.authentication import ALSO_JOBS
from scheduler.services import uploads


class MeSerializer(serializers.Serializer[Any]):
    username = serializers.CharField()
    is_admin = serializers.BooleanField()
    cluster = serializers.CharField(help_text="This server's name, as jobs and samples have it.")
    max_upload_bytes = serializers.IntegerField(help_text="For an archive in `uploads/`.")


class Me(APIView):
    authentication_classes = ALSO_JOBS

    @extend_schema(responses=MeSerializer)
    def get(self, request: Request) -> Response:
        """Who the caller is."""
        user, cluster = user_of(request), settings.SHUNTER_CLUSTER
        who = {"username": user.username, "is_admin": is_admin(user), "cluster": cluster}
        return Response(who | {"max_upload_bytes": uploads.max_bytes()})
