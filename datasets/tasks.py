from celery import shared_task

from core.services import runs
from datasets.models import Benchmark, Check, Survey
from datasets.services import evaluations, surveys


@shared_task(name=Survey.TASK)
def survey(pk: int) -> None:
    runs.perform(Survey, pk, surveys.survey)


@shared_task(name=Check.TASK)
def check(pk: int) -> None:
    runs.perform(Check, pk, evaluations.check, then=evaluations.apply_check_result)


@shared_task(name=Benchmark.TASK)
def benchmark(pk: int) -> None:
    runs.perform(Benchmark, pk, evaluations.benchmark)


@shared_task(name="datasets.watch")
def watch() -> None:
    surveys.start_for_changed_files()
