"""Opens the dataset that a job of Shunter's was submitted with, as it was checked."""

import json
import os
import zlib
from collections.abc import Sequence

from .corpus import Corpus, Split
from .finding import find, matching


def job_split(name: str, seq_len: int, stride: int = 1) -> Split:
    """Return the named split of this job's dataset. Its `corpus` is open."""
    if "SHUNTER_DATASET_FORMAT" not in os.environ:
        raise ValueError("this is no job of Shunter's that was submitted with a dataset")
    splits = json.loads(os.environ["SHUNTER_DATASET_SPLITS"])
    if name not in splits:
        raise ValueError(f"the dataset's splits are {', '.join(splits)}, not {name!r}")
    form = json.loads(os.environ["SHUNTER_DATASET_FORMAT"])
    files = find(os.environ["SHUNTER_DATASET"])
    if form["files"]:
        files = [file for pattern in form["files"] for file in matching(files, pattern)]
    if form["header"] is None:
        corpus = Corpus.from_headers(files)
    else:
        corpus = Corpus(files, form["token_type"], form["header"])
    if sizes_checksum(corpus.sizes) != form["sizes"]:
        corpus.close()
        raise ValueError("the dataset's files have changed since it was checked")
    offset, length = splits[name]
    return corpus.split(offset, length, seq_len, stride)


def sizes_checksum(sizes: Sequence[int]) -> int:
    """Stand for each file's size. Times and inodes may differ from one machine to the next."""
    return zlib.crc32(",".join(map(str, sizes)).encode())
