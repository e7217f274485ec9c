from django import forms

from notifications.models import EventType, Webhook
from notifications.services.preferences import OFFERED
from scheduler.models import Pool


class MailChoiceForm(forms.Form):
    mail_types = forms.MultipleChoiceField(
        label="Mail me when a job of mine",
        required=False,
        choices=OFFERED,
        widget=forms.CheckboxSelectMultiple({"class": "stacked"}),
    )


class WebhookForm(forms.ModelForm[Webhook]):
    pool = forms.ModelChoiceField(Pool.objects.all(), required=False, empty_label="Every pool")
    events = forms.MultipleChoiceField(
        label="Tell it when",
        choices=EventType.choices,
        initial=[EventType.JOB_FAILED, EventType.NODE_DOWN, EventType.NODE_DRAINED],
        widget=forms.CheckboxSelectMultiple({"class": "stacked"}),
    )

    class Meta:
        model = Webhook
        fields = ["url", "format", "pool", "events"]
