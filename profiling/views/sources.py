"""The pages on which admins connect a Slurm cluster, or import its history."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from core import repeats
from core.access import require_admin, user_of
from core.forms import refusals_shown_on
from core.middleware import takes_uploads
from core.pages import posted_data, public_url, refusals_as_messages
from core.services import runs
from profiling.forms import ConnectForm, ProfileImportForm
from profiling.models import ProfileImport, WriteToken
from profiling.services import imports, writers

IMPORTS_SHOWN = 10
ACCT_GATHER = """\
ProfileInfluxDBHost={url}
ProfileInfluxDBDatabase={cluster}
ProfileInfluxDBUser=slurm
ProfileInfluxDBPass={secret}
ProfileInfluxDBRTPolicy=autogen
ProfileInfluxDBDefault=Task"""


@never_cache
def connect(request: HttpRequest) -> HttpResponse:
    require_admin(user_of(request), "connect a cluster")
    form, settings = ConnectForm(posted_data(request)), ""
    if form.is_valid():
        with refusals_shown_on(form):
            token, secret = writers.issue(form.cleaned_data["clusters"], by=user_of(request))
            url, cluster = public_url(request), token.clusters[0]
            form, settings = (
                ConnectForm(),
                ACCT_GATHER.format(url=url, cluster=cluster, secret=secret),
            )
    context = {"form": form, "settings": settings, "tokens": WriteToken.objects.all()}
    page = render(request, "profiling/connect.html", context)
    return repeats.in_place(page, then="profile-connect") if settings else page


@require_POST
def revoke(request: HttpRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(WriteToken, pk=pk)
    writers.revoke(token, by=user_of(request))
    messages.success(request, f"The token for {token} no longer works.")
    return redirect("profile-connect")


@takes_uploads
def import_file(request: HttpRequest) -> HttpResponse:
    require_admin(user_of(request), "import profiles")
    form = ProfileImportForm(posted_data(request), request.FILES or None)
    if form.is_valid():
        with refusals_shown_on(form):
            imports.start(**form.cleaned_data, by=user_of(request))
            return redirect("profile-import")
    context = {"form": form, "imports": ProfileImport.objects.select_related("by")[:IMPORTS_SHOWN]}
    return render(request, "profiling/import.html", context)


@require_POST
def cancel_import(request: HttpRequest, pk: int) -> HttpResponse:
    with refusals_as_messages(request):
        runs.cancel(get_object_or_404(ProfileImport, pk=pk), by=user_of(request))
    return redirect("profile-import")
