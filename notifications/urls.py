from django.urls import path

from notifications import views

urlpatterns = [
    path("notifications/", views.mail_choice, name="notifications"),
    path("webhooks/", views.webhook_list, name="webhooks"),
    path("webhooks/new/", views.webhook_create, name="webhook-create"),
    path("webhooks/<int:pk>/", views.webhook_detail, name="webhook"),
    path("webhooks/<int:pk>/change/", views.webhook_change, name="webhook-change"),
    path("webhooks/<int:pk>/test/", views.webhook_test, name="webhook-test"),
    path("webhooks/<int:pk>/delete/", views.webhook_delete, name="webhook-delete"),
    path("deliveries/<int:pk>/send-again/", views.send_again, name="delivery-send-again"),
]
