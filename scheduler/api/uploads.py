"""Folders that are sent for jobs to run in."""

import base64

from django.http import Http404, HttpResponse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from core.access import user_of
from core.api.serializers import RefusesUnknownFields
from core.api.views import AnyAccept
from scheduler.api.authentication import JobAuthentication
from scheduler.models import Attempt, Upload
from scheduler.services import uploads


class UploadSerializer(RefusesUnknownFields):
    name = serializers.CharField(max_length=255, help_text="The answer's is a job's `upload`.")
    archive = serializers.CharField(write_only=True, help_text="A ZIP archive, in base64.")
    key = serializers.CharField(write_only=True, required=False, allow_blank=True, max_length=255)
    size = serializers.IntegerField(read_only=True)

    def validate_archive(self, text: str) -> bytes:
        try:
            return base64.b64decode(text)
        except ValueError:
            raise serializers.ValidationError("This is not base64.") from None


class Uploads(APIView):
    @extend_schema(request=UploadSerializer, responses={201: UploadSerializer})
    def post(self, request: Request) -> Response:
        """Store a folder for jobs to run in."""
        (given := UploadSerializer(data=request.data)).is_valid(raise_exception=True)
        upload = uploads.store(by=user_of(request), **given.validated_data)
        return Response(UploadSerializer(upload).data, status.HTTP_201_CREATED)


class ArchiveOfJob(APIView):
    """Gives a node the folder of the running job whose token it shows."""

    schema = None
    authentication_classes = [JobAuthentication]
    content_negotiation_class = AnyAccept

    def get(self, request: Request) -> HttpResponse:
        assert isinstance(request.auth, Attempt)
        if not (upload := Upload.objects.filter(name=request.auth.job.upload).first()):
            raise Http404
        return HttpResponse(bytes(upload.archive), content_type="application/zip")
