"""Two synthetic corpora: one is clean, and the other's test split repeats training text."""

import random

from django.contrib.auth.models import User
from django.core.files.base import ContentFile

from datasets.models import Dataset
from datasets.services import corpora, evaluations

LINES = 8000
WHO = ["The night shift", "A yard pilot", "The signaller", "Driver's mate", "Control", "A fitter"]
DID = [
    "coupled",
    "shunted",
    "weighed",
    "sealed",
    "held back",
    "released",
    "inspected",
    "relabelled",
]
WHAT = ["coal hoppers", "tank wagons", "flat cars", "grain vans", "coaches", "crane tenders"]
WHERE = ["on the up siding", "at the hump", "by the shed", "in the loop", "past the ground frame"]


def seed(admin: User) -> None:
    if Dataset.objects.exists():
        return
    rng = random.Random(0)
    log = [
        f"{rng.randrange(24):02}:{rng.randrange(60):02} {rng.choice(WHO)} "
        f"{rng.choice(DID)} {rng.randrange(2, 90)} {rng.choice(WHAT)} "
        f"{rng.choice(WHERE)}, for train {rng.randrange(16**4):04X}.\n"
        for _ in range(LINES)
    ]
    leaky = log[:-100] + log[1200:1240] + log[-60:]
    for name, lines in (("demo-yard-log", log), ("demo-leaky-log", leaky)):
        dataset = corpora.register(
            by=admin, name=name, file=ContentFile("".join(lines).encode(), name)
        )
        evaluations.start_check(dataset, by=admin, seq_len=256)
    clean = Dataset.objects.get(name="demo-yard-log")
    evaluations.start_benchmark(clean, by=admin, seq_lens=[128, 512, 2048], batch_sizes=[8, 64])
