from typing import Any

from django.conf import settings
from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from core import repeats
from core.access import require_admin, user_of
from core.pages import form_page, posted_data, refusals_as_messages
from notifications.forms import MailChoiceForm, WebhookForm
from notifications.models import Delivery, DeliveryState, Webhook
from notifications.services import preferences, webhooks

SHOWN = 50


def mail_choice(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    form = MailChoiceForm(
        posted_data(request), initial={"mail_types": preferences.of(user).mail_types}
    )
    if form.is_valid():
        preferences.put(user, **form.cleaned_data)
        messages.success(request, "Saved. It holds for your queued and running jobs too.")
        return redirect("notifications")
    context = {"form": form, "deliveries": user.deliveries.all()[:SHOWN]}
    return render(request, "notifications/mail.html", context | {"sends": bool(settings.EMAIL_URL)})


def webhook_list(request: HttpRequest) -> HttpResponse:
    require_admin(user_of(request), "see webhooks")
    counts = {
        state: Count("deliveries", filter=Q(deliveries__state=state))
        for state in DeliveryState.values
    }
    context = {
        "webhooks": Webhook.objects.select_related("pool").annotate(**counts).order_by("pk"),
        "mail_in_trouble": Delivery.objects.filter(webhook=None).exclude(error="")[:SHOWN],
    }
    return render(request, "notifications/webhooks.html", context)


@never_cache
def webhook_create(request: HttpRequest) -> HttpResponse:
    require_admin(user := user_of(request), "make a webhook")
    if not (form := WebhookForm(posted_data(request))).is_valid():
        return form_page(request, form, heading="New webhook", button="Make it", back="webhooks")
    webhook = webhooks.create(by=user, **form.cleaned_data)
    page = render(request, "notifications/secret.html", {"webhook": webhook})
    return repeats.in_place(page, then=webhook.get_absolute_url())


def webhook_detail(request: HttpRequest, pk: int) -> HttpResponse:
    webhook = _webhook(request, pk)
    deliveries = list(webhook.deliveries.defer("body")[:SHOWN])
    last_tried = webhook.deliveries.filter(Q(state=DeliveryState.SENT) | ~Q(error="")).first()
    context: dict[str, Any] = {"webhook": webhook, "deliveries": deliveries, "last": last_tried}
    return render(request, "notifications/webhook.html", context)


def webhook_change(request: HttpRequest, pk: int) -> HttpResponse:
    webhook = _webhook(request, pk)
    heading = f"Change webhook {webhook}"
    if (form := WebhookForm(posted_data(request), instance=webhook)).is_valid():
        return redirect(webhooks.change(webhook, by=user_of(request), **form.cleaned_data))
    return form_page(request, form, heading=heading, button="Save", back=webhook)


@require_POST
def webhook_test(request: HttpRequest, pk: int) -> HttpResponse:
    webhooks.send_test(webhook := _webhook(request, pk), by=user_of(request))
    return redirect(webhook)


@require_POST
def webhook_delete(request: HttpRequest, pk: int) -> HttpResponse:
    webhooks.delete(_webhook(request, pk), by=user_of(request))
    messages.success(request, "The webhook is deleted, and gets nothing more.")
    return redirect("webhooks")


@require_POST
def send_again(request: HttpRequest, pk: int) -> HttpResponse:
    require_admin(user_of(request), "send a message again")
    delivery = get_object_or_404(Delivery, pk=pk)
    with refusals_as_messages(request):
        webhooks.send_again(delivery, by=user_of(request))
    return redirect(delivery.webhook or "webhooks")


def _webhook(request: HttpRequest, pk: int) -> Webhook:
    require_admin(user_of(request), "see webhooks")
    return get_object_or_404(Webhook, pk=pk)
