"""The pages on which admins see users, and superusers manage them."""

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.paginator import Paginator
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from accounts.forms import DeactivateForm, ImportForm, UserForm
from accounts.services import imports, users
from core import repeats
from core.access import require_admin, require_superuser, user_of
from core.forms import refusals_shown_on
from core.pages import form_page, posted_data, refusals_as_messages
from scheduler.models import Job

PAGE_SIZE = 50


def user_list(request: HttpRequest) -> HttpResponse:
    require_admin(user_of(request), "see users")
    text = request.GET.get("q", "").strip()
    found = User.objects.filter(Q(username__icontains=text) | Q(email__icontains=text))
    rows = found.select_related("unix_account").prefetch_related("groups", "identities")
    pages = Paginator(rows.order_by("-is_active", "username"), PAGE_SIZE)
    active = User.objects.filter(is_active=True).count()
    context = {"page": pages.get_page(request.GET.get("page")), "text": text, "active": active}
    return render(request, "accounts/users.html", context)


@never_cache
def create(request: HttpRequest) -> HttpResponse:
    require_superuser(by := user_of(request), "invite users")
    if (form := UserForm(posted_data(request))).is_valid():
        with refusals_shown_on(form):
            return _invite(request, users.create(by=by, **form.changes))
    return form_page(request, form, heading="Invite a user", button="Invite", back="users")


def change(request: HttpRequest, pk: int) -> HttpResponse:
    user = _managed(request, pk)
    if (form := UserForm(posted_data(request), instance=user)).is_valid():
        with refusals_shown_on(form):
            # The form has written all of its fields to `user`, edited or not.
            users.change(_managed(request, pk), by=user_of(request), **form.changes)
            return redirect("users")
    context = {"form": form, "heading": user.username, "button": "Save", "person": user}
    return render(request, "accounts/user.html", context)


@require_POST
@never_cache
def invite(request: HttpRequest, pk: int) -> HttpResponse:
    with refusals_as_messages(request):
        return _invite(request, _managed(request, pk))
    return redirect("users")


def deactivate(request: HttpRequest, pk: int) -> HttpResponse:
    user, form = _managed(request, pk), DeactivateForm(posted_data(request))
    jobs = Job.objects.filter(owner=user)
    if not jobs.active().exists():
        del form.fields["jobs"]
    if form.is_valid():
        with refusals_shown_on(form):
            users.deactivate(user, by=user_of(request), **form.cleaned_data)
            messages.success(request, f"{user.username} is deactivated.")
            return redirect("users")
    context = {"form": form, "heading": f"Deactivate {user.username}", "button": "Deactivate"}
    counts = {"running": jobs.running().count(), "queued": jobs.queued().count()}
    return render(request, "accounts/deactivate.html", {**context, **counts, "person": user})


@require_POST
def activate(request: HttpRequest, pk: int) -> HttpResponse:
    users.activate(_managed(request, pk), by=user_of(request))
    return redirect("users")


@never_cache
def import_file(request: HttpRequest) -> HttpResponse:
    require_superuser(by := user_of(request), "import users")
    if (form := ImportForm(posted_data(request), request.FILES or None)).is_valid():
        with refusals_shown_on(form):
            outcome = imports.run(form.cleaned_data["file"], by=by, invite=form["invite"].value())
            page = render(request, "accounts/imported.html", {"outcome": outcome})
            return repeats.in_place(page, then="users")
    return form_page(request, form, heading="Import users", button="Import", back="users")


def _invite(request: HttpRequest, user: User) -> HttpResponse:
    link, is_mailed = users.invite(user, by=user_of(request))
    context = {"person": user, "link": link, "is_mailed": is_mailed}
    return repeats.in_place(render(request, "accounts/invited.html", context), then="users")


def _managed(request: HttpRequest, pk: int) -> User:
    require_superuser(user_of(request), "manage users")
    return get_object_or_404(User, pk=pk)
