"""The hash that an SDK records for a tag marked `hash:`."""

import hmac

BUILT_IN_HASH_KEY = "trailbeam"
_PREFIX = "hmac:"


def hashed_tag(value: str, key: str) -> str:
    mac = hmac.digest(key.encode(errors="surrogateescape"), value.encode(errors="replace"), "sha256")
    return _PREFIX + mac[:16].hex()


def is_hashed(value: str) -> bool:
    return value.startswith(_PREFIX)


def key_id_of(key: str) -> str:
    return "default" if key == BUILT_IN_HASH_KEY else hashed_tag("key-id", key).removeprefix(_PREFIX)[:8]


def tag_variants(typed: str, hash_key: str | None) -> tuple[str, ...]:
    """Returns every form in which a typed value may have been recorded: plain, stripped or hashed."""
    values, keys = {typed, typed.strip()}, {BUILT_IN_HASH_KEY, hash_key or BUILT_IN_HASH_KEY}
    return tuple(sorted(values | {hashed_tag(value, key) for key in keys for value in values}))
