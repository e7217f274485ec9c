"""Tokens are shown once, and stored only as digests."""

import hashlib
import secrets


def new_secret(kind: str) -> str:
    return f"shunter_{kind}_{secrets.token_hex(24)}"


def digest(secret: str) -> str:
    # 192 random bits cannot be guessed, so a slow password hash would add only latency.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
