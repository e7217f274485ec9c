from django.contrib.auth.models import User
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q


class UnixAccount(models.Model):
    """The account that a user's jobs run as, on nodes whose worker is root."""

    user = models.OneToOneField(User, models.CASCADE, related_name="unix_account")
    name = models.CharField(
        max_length=64,
        validators=[RegexValidator(r"^[A-Za-z_][\w.@-]*\$?\Z", "That is no Unix account's name.")],
    )

    class Meta:
        verbose_name = "Unix account"
        constraints = [
            models.CheckConstraint(
                name="account_is_not_root",
                condition=~Q(name="root"),
                violation_error_message="Jobs are never mapped to root.",
            )
        ]

    def __str__(self) -> str:
        return self.name
