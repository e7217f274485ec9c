import random

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from datasets.charts import MAX_LINES
from datasets.models import Benchmark, Check
from datasets.services import corpora

pytestmark = pytest.mark.django_db


@pytest.fixture
def dataset(owner, home):
    file = SimpleUploadedFile("x", random.Random(0).randbytes(20_000))
    return corpora.register(by=owner, name="d", file=file)


@pytest.mark.parametrize(("typed", "share"), [("1", 0.01), ("0.7", 0.007), ("100", 1), ("0", 0)])
def test_overlap_allowed_is_typed_in_percent(dataset, owner, browse, typed, share):
    browse(owner).post("/datasets/d/check/", {"seq_len": 64, "max_overlap_percent": typed})
    assert Check.objects.get().max_overlap == share


@pytest.mark.parametrize("typed", ["101", "-1", "nan", ""])
def test_an_overlap_that_is_no_percentage_is_refused(dataset, owner, browse, typed):
    page = browse(owner).post("/datasets/d/check/", {"seq_len": 64, "max_overlap_percent": typed})
    assert list(page.context["form"].errors) == ["max_overlap_percent"]


@pytest.mark.parametrize("count", [9, MAX_LINES + 4])
def test_speed_over_time_keeps_the_fastest_and_counts_what_it_leaves_out(
    dataset, owner, browse, count
):
    points = [{"seq_len": n, "batch_size": 8, "bytes_per_s": n * 1e6} for n in range(1, count + 1)]
    for measured in (points[:2], points):
        sweep = {"seq_lens": [], "batch_sizes": [], "result": {"points": measured}}
        Benchmark.objects.create(dataset=dataset, state="done", **sweep)
    page = browse(owner).get("/datasets/d/")
    lines = page.context["history"].figure["data"]
    assert (len(lines), lines[-1]["name"]) == (min(count, MAX_LINES), f"{count} × 8")
    assert len({str(line["line"]) for line in lines}) == len(lines)
    assert ("4 slower settings are left out" in page.text) == (count > MAX_LINES)
