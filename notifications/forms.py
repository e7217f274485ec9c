from django import forms

from notifications.models import EventType, Webhook
from notifications.services.choices import OFFERED


class MailChoiceForm(forms.Form):
    mail_types = forms.MultipleChoiceField(
        label="Mail me when a job of mine",
        required=False,
        choices=OFFERED,
        widget=forms.CheckboxSelectMultiple,
    )


class WebhookForm(forms.ModelForm[Webhook]):
    events = forms.MultipleChoiceField(
        label="Tell it when",
        choices=EventType.choices,
        initial=[EventType.JOB_FAILED, EventType.NODE_DOWN],
        widget=forms.CheckboxSelectMultiple,
    )

    class Meta:
        model = Webhook
        fields = ["url", "format", "pool", "events"]
