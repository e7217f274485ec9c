"""Synthetic corpora: clean text, text whose test split repeats some, and shards of tokens."""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np
from django.contrib.auth.models import User
from django.core.files.base import ContentFile

from bytewindows.finding import find
from core.services import runs
from datasets import files
from datasets.description import describe
from datasets.models import Dataset, Survey
from datasets.services import corpora, evaluations
from datasets.splits import by_default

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
    _seed_shards(admin, log)


def _seed_shards(admin: User, lines: Sequence[str]) -> None:
    """Write the log with an id for each word, as llm.c's scripts would name the files."""
    words = " ".join(lines).split()
    vocabulary = {word: n for n, (word, _) in enumerate(Counter(words).most_common())}
    tokens = np.array([vocabulary[word] for word in words], "<u2")
    (folder := files.upload_folder() / "demo-yard-tokens").mkdir(exist_ok=True)
    for number, shard in enumerate(np.array_split(tokens, 12)):
        shard.tofile(folder / f"yard_{'train' if number else 'val'}_{number:06}.bin")
    found = {file: file for file in find(folder.resolve())}
    described = describe(found, by_default(list(found)), "uint16")
    dataset = Dataset.objects.create(
        name=folder.name,
        owner=admin,
        path=str(folder.resolve()),
        vocab_size=len(vocabulary),
        **described._asdict(),
    )
    runs.start(Survey(dataset=dataset, version=dataset.version, by=admin))
    evaluations.start_check(dataset, by=admin, seq_len=128)
