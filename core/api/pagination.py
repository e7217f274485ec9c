from typing import Any

from django.conf import settings
from rest_framework.exceptions import ValidationError
from rest_framework.fields import IntegerField
from rest_framework.pagination import PageNumberPagination
from rest_framework.request import Request

from core.paging import Paginator


class Pagination(PageNumberPagination):
    page_size_query_param = "page_size"

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> Any:
        # Other actions page short lists, or sums over groups, which have no primary key.
        if getattr(view, "action", "list") == "list":
            self.django_paginator_class = Paginator
        return super().paginate_queryset(queryset, request, view)

    def get_page_size(self, request: Request) -> int | None:
        limit = settings.SHUNTER_MAX_PAGE_SIZE
        asked = request.query_params.get("page_size") or min(self.page_size or limit, limit)
        try:
            size: int = IntegerField(min_value=1, max_value=limit).run_validation(asked)
        except ValidationError as error:
            raise ValidationError({"page_size": error.detail}) from None
        return size
