from django.core.exceptions import ValidationError
from django.http import HttpResponse

from topology.fabric import files
from topology.fabric.model import Format
from topology.models import Revision


def download(text: str, form: str) -> HttpResponse:
    attachment = {"Content-Disposition": f'attachment; filename="topology.{form}"'}
    return HttpResponse(text, "text/plain; charset=utf-8", headers=attachment)


def exported(revision: Revision, form: str) -> HttpResponse:
    try:
        return download(files.export(revision.network().document, Format(form)), form)
    except files.CannotExport as error:
        raise ValidationError(str(error)) from None
