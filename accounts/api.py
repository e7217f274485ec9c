from typing import Any

from django.contrib.auth.models import Group, User
from django.db.models import Prefetch
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status
from rest_framework.decorators import action
from rest_framework.exceptions import PermissionDenied
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.views import APIView
from rest_framework.viewsets import ModelViewSet, ReadOnlyModelViewSet

from accounts.services import groups, imports, users
from core.access import is_admin, user_of
from core.api.serializers import ByName, ChoiceField, RefusesUnknownFields
from core.api.views import METHODS, AdminsOnly
from core.models import Token
from core.services import tokens


class SuperusersWrite(AdminsOnly):
    message = "Only an admin may see users and groups, and only a superuser may change them."

    def has_permission(self, request: Request, view: APIView) -> bool:
        reads = request.method in SAFE_METHODS
        return super().has_permission(request, view) and (reads or user_of(request).is_superuser)


class UserSerializer(RefusesUnknownFields, serializers.ModelSerializer[User]):
    email = serializers.CharField(required=False, allow_blank=True, help_text="Or empty.")
    is_admin = serializers.BooleanField(source="is_staff", required=False)
    groups = ByName(queryset=Group.objects.all(), many=True, required=False)
    unix_account = serializers.CharField(required=False, allow_blank=True, max_length=64)

    class Meta:
        model = User
        read_only_fields = ["is_superuser", "is_active", "last_login"]
        fields = [
            *("id", "username", "email", "first_name", "last_name", "groups", "unix_account"),
            *("is_admin", *read_only_fields),
        ]

    def to_representation(self, instance: User) -> dict[str, Any]:
        shown = super().to_representation(instance)
        account = shown.get("unix_account") or ""
        return shown | {"unix_account": account, "is_admin": is_admin(instance)}


class DeactivationSerializer(RefusesUnknownFields):
    jobs = ChoiceField(users.TheirJobs.values, required=False, help_text="If any is active.")


class InvitationSerializer(serializers.Serializer[Any]):
    link = serializers.CharField(help_text="Whoever opens it chooses the user's password.")
    mailed = serializers.BooleanField()


class UserViewSet(mixins.CreateModelMixin, mixins.UpdateModelMixin, ReadOnlyModelViewSet[User]):
    """A user is never deleted here, since jobs and usage name them. Deactivate them instead."""

    queryset = User.objects.select_related("unix_account").prefetch_related("groups").order_by("pk")
    serializer_class = UserSerializer
    permission_classes = [SuperusersWrite]
    http_method_names = METHODS
    lookup_field, lookup_value_regex = "username", r"[\w.@+-]+"
    filterset_fields = ["is_active"]

    def perform_create(self, serializer: Any) -> None:
        user = users.create(by=user_of(self.request), **serializer.validated_data)
        serializer.instance = self.get_queryset().get(pk=user.pk)

    def perform_update(self, serializer: Any) -> None:
        users.change(serializer.instance, by=user_of(self.request), **serializer.validated_data)
        serializer.instance = self.get_object()

    @extend_schema(request=None, responses=InvitationSerializer)
    @action(["post"], detail=True)
    def invite(self, request: Request, username: str) -> Response:
        """Make a link that sets the user's password, and mail it if that can be done."""
        link, is_mailed = users.invite(self.get_object(), by=user_of(request))
        return Response({"link": link, "mailed": is_mailed})

    @extend_schema(request=DeactivationSerializer)
    @action(["post"], detail=True)
    def deactivate(self, request: Request, username: str) -> Response:
        """End the user's access, and revoke their tokens."""
        (given := DeactivationSerializer(data=request.data)).is_valid(raise_exception=True)
        users.deactivate(self.get_object(), by=user_of(request), **given.validated_data)
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(["post"], detail=True)
    def activate(self, request: Request, username: str) -> Response:
        users.activate(self.get_object(), by=user_of(request))
        return self.retrieve(request)


class GroupSerializer(RefusesUnknownFields, serializers.ModelSerializer[Group]):
    users = ByName(
        "username", source="user_set", queryset=User.objects.all(), many=True, default=[]
    )

    class Meta:
        model = Group
        fields = ["id", "name", "users"]


class GroupViewSet(ModelViewSet[Group]):
    queryset = Group.objects.order_by("pk").prefetch_related(
        Prefetch("user_set", User.objects.only("username").order_by("username"))
    )
    serializer_class = GroupSerializer
    permission_classes = [SuperusersWrite]
    http_method_names = METHODS

    def perform_destroy(self, instance: Group) -> None:
        groups.delete(instance, by=user_of(self.request))


class UserImportSerializer(RefusesUnknownFields):
    csv = serializers.CharField(trim_whitespace=False, write_only=True)
    invite = serializers.BooleanField(default=False, write_only=True)
    dry_run = serializers.BooleanField(default=False, write_only=True)
    created = serializers.ListField(child=serializers.CharField(), read_only=True)
    updated = serializers.ListField(child=serializers.CharField(), read_only=True)
    links = serializers.DictField(read_only=True, help_text="The invitations that were not mailed.")
    warnings = serializers.ListField(child=serializers.CharField(), read_only=True)


class UserImport(APIView):
    serializer_class = UserImportSerializer
    permission_classes = [SuperusersWrite]

    def post(self, request: Request) -> Response:
        """Make and update users from CSV: all of its rows, or none."""
        (given := UserImportSerializer(data=request.data)).is_valid(raise_exception=True)
        text = given.validated_data.pop("csv")
        outcome = imports.run(text, by=user_of(request), **given.validated_data)
        return Response(UserImportSerializer(outcome).data)


class OwnToken(APIView):
    @extend_schema(responses={204: None})
    def delete(self, request: Request) -> Response:
        """Revoke the token that this request carries."""
        if not isinstance(request.auth, Token):
            raise PermissionDenied("This request carries no token.")
        tokens.revoke(request.auth, by=user_of(request))
        return Response(status=status.HTTP_204_NO_CONTENT)


router = SimpleRouter()
router.register("users", UserViewSet, "api-user")
router.register("groups", GroupViewSet, "api-group")
urlpatterns = [
    path("me/token/", OwnToken.as_view(), name="api-own-token"),
    path("user-imports/", UserImport.as_view(), name="api-user-imports"),
    *router.urls,
]
