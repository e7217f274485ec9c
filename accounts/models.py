from django.contrib.auth.models import Group, User
from django.db import models


class Identity(models.Model):
    """Who a user is to an OpenID provider. Names and addresses change hands; these two do not."""

    user = models.ForeignKey(User, models.CASCADE, related_name="identities")
    issuer = models.CharField(max_length=500)
    subject = models.CharField(max_length=255)
    # What the provider gave is kept apart, so that it can take back only that.
    groups = models.ManyToManyField(Group, related_name="+", help_text="From its last claims.")
    account = models.CharField(max_length=64, blank=True, help_text="Likewise, the Unix account.")

    class Meta:
        verbose_name_plural = "identities"
        constraints = [models.UniqueConstraint(name="identity_once", fields=["issuer", "subject"])]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"
