"""How other clusters' profiles get in: tokens for `/write`, and imports."""

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, status
from rest_framework.decorators import action
from rest_framework.parsers import MultiPartParser
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ReadOnlyModelViewSet

from core.access import user_of
from core.api.views import AdminsOnly, start_run
from core.services import runs
from profiling.api.serializers import (
    IssuedTokenSerializer,
    ProfileImportSerializer,
    WriteTokenSerializer,
)
from profiling.models import ProfileImport, WriteToken
from profiling.services import imports, writers


class WriteTokenViewSet(mixins.DestroyModelMixin, ReadOnlyModelViewSet[WriteToken]):
    queryset = WriteToken.objects.all()
    serializer_class = WriteTokenSerializer
    permission_classes = [AdminsOnly]

    @extend_schema(responses={201: IssuedTokenSerializer})
    def create(self, request: Request) -> Response:
        """Issue a token with which Slurm's profile plugin may write only these clusters."""
        serializer = self.get_serializer(data=request.data)
        serializer.is_valid(raise_exception=True)
        serializer.instance, secret = writers.issue(
            serializer.validated_data["clusters"], by=user_of(request)
        )
        return Response(serializer.data | {"token": secret}, status.HTTP_201_CREATED)

    def perform_destroy(self, instance: WriteToken) -> None:
        writers.revoke(instance, by=user_of(self.request))


class ImportViewSet(ReadOnlyModelViewSet[ProfileImport]):
    queryset = ProfileImport.objects.all()
    serializer_class = ProfileImportSerializer
    parser_classes = [MultiPartParser]
    permission_classes = [AdminsOnly]
    takes_uploads = True

    @extend_schema(responses={202: ProfileImportSerializer})
    def create(self, request: Request) -> Response:
        """Import a file of line protocol, plain or gzipped, as a background run."""
        return start_run(self.get_serializer(data=request.data), imports.start, request)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def cancel(self, request: Request, pk: str) -> Response:
        """Cancel the import. What it has imported so far stays."""
        runs.cancel(self.get_object(), by=user_of(request))
        return self.retrieve(request)
