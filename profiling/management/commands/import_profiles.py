from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import BaseCommand, CommandError

from core.errors import error_message
from core.services.runs import RunFailed
from core.words import counted
from profiling.services import imports, writers


class Command(BaseCommand):
    help = "Import Slurm's job profiles from a file of line protocol, of any size."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="Plain or gzipped.")
        parser.add_argument("--cluster", required=True, help="For lines without a cluster tag.")

    def handle(self, *args: Any, file: Path, cluster: str, **options: Any) -> None:
        self.percent = -1
        try:
            writers.check_cluster(cluster)
            with file.open("rb") as opened:
                result = imports.load(opened, cluster, self.show)
        except OSError as error:
            raise CommandError(f"Cannot read {file}: {error.strerror or error}.") from error
        except (RunFailed, ValidationError) as error:
            raise CommandError(error_message(error)) from error
        for fault in result["faults"]:
            self.stderr.write("line {line}: {cause}".format(**fault))
        for warning in result["warnings"]:
            self.stderr.write(warning)
        if (more := result["mixed"] - len(result["warnings"])) > 0:
            self.stderr.write(f"So may {more:,} more.")
        kept, jobs = counted(result["lines"], "line"), counted(result["jobs"], "job")
        self.stdout.write(f"Imported {kept} of {jobs}, and dropped {result['dropped']:,}.")

    def show(self, share: float) -> None:
        if (percent := int(share * 100)) > self.percent:
            self.percent = percent
            self.stderr.write(f"{percent}%", str, ending="\r" if self.stderr.isatty() else "\n")
