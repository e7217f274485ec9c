"""The labels by which a node tells the type of its GPUs, and a job asks for one."""

import re

PREFIX = "gpu:"
BRANDS = ("nvidia", "tesla", "geforce", "quadro")


def gpu_label(kind: str) -> str:
    """Return the label for a type as a script names it. `A100_80GB` gives `gpu:a100-80gb`."""
    return PREFIX + "-".join(_words(kind))


def labels_of(model: str) -> set[str]:
    """Return the labels for a model as NVML names it: the whole name, and what people call it.

    `NVIDIA A100-SXM4-80GB` is also `a100` and `a100-80gb`, and `GeForce RTX 4090` is `rtx4090`.
    """
    words = _words(model)
    plain = [word for word in words if word not in BRANDS]
    names = {"-".join(words), "-".join(plain), "".join(plain)}
    if chip := next((word for word in plain if re.fullmatch("[a-z]*[0-9]+[a-z]?", word)), None):
        names |= {chip, *(f"{chip}-{word}" for word in plain if word.endswith("gb"))}
    return {(PREFIX + name)[:64] for name in names if name}


def _words(text: str) -> list[str]:
    return re.findall("[a-z0-9.]+", text.lower())
