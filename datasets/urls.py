from django.urls import path, re_path

from core.validators import NAME_PATTERN
from datasets.models import Benchmark, Check
from datasets.services.corpora import accept, delete
from datasets.views import corpora, evaluations

DATASET = rf"^datasets/(?P<name>{NAME_PATTERN})/"
CHECK, BENCHMARK = "dataset-checks/<int:pk>/", "dataset-benchmarks/<int:pk>/"

urlpatterns = [
    path("datasets/", corpora.listing, name="datasets"),
    path("register-dataset/", corpora.register, name="dataset-register"),
    re_path(DATASET + "$", corpora.detail, name="dataset"),
    re_path(DATASET + "batch/$", corpora.batch, name="dataset-batch"),
    re_path(DATASET + "accept/$", corpora.act, {"service": accept}, "dataset-accept"),
    re_path(DATASET + "replace/$", corpora.replace, name="dataset-replace"),
    re_path(DATASET + "delete/$", corpora.act, {"service": delete}, "dataset-delete"),
    re_path(DATASET + "check/$", evaluations.start_check, name="dataset-check-start"),
    re_path(DATASET + "benchmark/$", evaluations.start_benchmark, name="dataset-benchmark-start"),
    path(CHECK, evaluations.check, name="dataset-check"),
    path(CHECK + "cancel/", evaluations.cancel, {"model": Check}, "dataset-check-cancel"),
    path(BENCHMARK, evaluations.benchmark, name="dataset-benchmark"),
    path(
        BENCHMARK + "cancel/", evaluations.cancel, {"model": Benchmark}, "dataset-benchmark-cancel"
    ),
]
