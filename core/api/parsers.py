import json
from collections.abc import Mapping
from typing import IO, Any

from rest_framework import parsers
from rest_framework.exceptions import ParseError
from rest_framework.utils.json import strict_constant

from core.api.ignored import note_body_read


class JSONParser(parsers.JSONParser):
    def parse(
        self,
        stream: IO[Any],
        media_type: str | None = None,
        parser_context: Mapping[str, Any] | None = None,
    ) -> Any:
        if parser_context:
            note_body_read(parser_context["request"].META)
        try:
            if "charset" in (media_type or "").lower().replace("charset=utf-8", ""):
                return super().parse(stream, media_type, parser_context)
            # Given bytes, it knows the UTF-16 and the byte-order marks that PowerShell writes.
            return json.loads(stream.read(), parse_constant=strict_constant)
        except ValueError as error:
            raise ParseError(f"JSON parse error - {error}") from None
        except RecursionError:
            raise ParseError("The JSON is nested too deeply.") from None
