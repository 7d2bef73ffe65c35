"""The keyed hash that is recorded in place of receipt handles, group IDs, bodies and hashed tags."""

import hashlib

BUILT_IN_KEY = "trailbeam"
# SNS returns no MD5, so the SDK computes a published message's own, up to this size.
MAX_FINGERPRINTED_BYTES = 16 * 1024


class Hasher:
    """HMAC-SHA256 as in RFC 2104, with the two padded keys hashed once.

    The `hmac` module is twice as slow for each handle, and `hmac.digest` frees the GIL on every call, which
    starves the exporter beside a busy thread.
    """

    def __init__(self, key: str) -> None:
        secret = key.encode(errors="surrogateescape")
        block = (hashlib.sha256(secret).digest() if len(secret) > 64 else secret).ljust(64, b"\0")
        self._inner = hashlib.sha256(bytes(byte ^ 0x36 for byte in block))
        self._outer = hashlib.sha256(bytes(byte ^ 0x5C for byte in block))
        self.has_own_key = key != BUILT_IN_KEY
        self.key_id = self.hash("key-id")[:8] if self.has_own_key else "default"

    def hash(self, text: str) -> str:
        inner, outer = self._inner.copy(), self._outer.copy()
        inner.update(text.encode("utf-8", "replace"))
        outer.update(inner.digest())
        return outer.hexdigest()[:32]

    def fingerprint(self, body_md5: object) -> str | None:
        """Returns a body's fingerprint, or None under the built-in key, where a body could be guessed."""
        if self.has_own_key and isinstance(body_md5, str) and len(body_md5) == 32:
            return self.hash(body_md5.lower())
        return None


def md5_of_published(body: object) -> str | None:
    """Returns the MD5 that SQS gives for a raw delivery of this message, or None if it is too large."""
    if not isinstance(body, str) or len(body) > MAX_FINGERPRINTED_BYTES:
        return None
    data = body.encode(errors="replace")
    if 0 < len(data) <= MAX_FINGERPRINTED_BYTES:
        return hashlib.md5(data, usedforsecurity=False).hexdigest()
    return None
