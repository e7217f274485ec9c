from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import Error

from core import parts
from core.services import pulses
from core.words import listed


class Command(BaseCommand):
    help = "A health check: exit with 1 unless these roles run on this machine."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("roles", nargs="+", choices=list(map(str, parts.DESCRIPTIONS)))

    def handle(self, *args: Any, roles: list[str], **options: Any) -> None:
        try:
            found = parts.status_by_role()
        except Error as error:
            raise CommandError(f"Cannot use the database: {error}") from None
        if silent := [role for role in roles if pulses.host() not in found[role].hosts]:
            raise CommandError(
                f"No recent heartbeat from {listed(silent, max_items=6)} on this machine."
            )
