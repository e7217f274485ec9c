from django.contrib import admin

from core.admin import ServiceAdmin, service_action
from notifications.models import Delivery, MailChoice, Webhook
from notifications.services import webhooks


@admin.register(Webhook)
class WebhookAdmin(ServiceAdmin):
    list_display = ["__str__", "events", "pool", "format"]
    fields = ["url", "events", "pool", "format"]
    actions = [
        service_action(webhooks.send_test, "Send a test"),
        service_action(webhooks.delete, "Delete"),
    ]


@admin.register(Delivery)
class DeliveryAdmin(ServiceAdmin):
    list_display = ["created_at", "state", "type", "webhook", "user", "tries", "error"]
    list_filter = ["state"]
    list_select_related = ["webhook", "user"]
    actions = [service_action(webhooks.send_again, "Send again")]


@admin.register(MailChoice)
class MailChoiceAdmin(ServiceAdmin):
    list_display = ["user", "__str__"]
    list_select_related = ["user"]
