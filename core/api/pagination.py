from django.conf import settings
from rest_framework.exceptions import ValidationError
from rest_framework.fields import IntegerField
from rest_framework.pagination import PageNumberPagination
from rest_framework.request import Request

from core.paging import Paginator


class Pagination(PageNumberPagination):
    django_paginator_class = Paginator
    page_size_query_param = "page_size"

    def get_page_size(self, request: Request) -> int | None:
        limit = settings.SHUNTER_MAX_PAGE_SIZE
        asked = request.query_params.get("page_size") or min(self.page_size or limit, limit)
        try:
            size: int = IntegerField(min_value=1, max_value=limit).run_validation(asked)
        except ValidationError as error:
            raise ValidationError({"page_size": error.detail}) from None
        return size
