"""The hash behind generated keys, fingerprints, facets, points and snapshots.

FROZEN. Its results are stored, and are compared with results computed later. After any change here, existing stores
would ingest every file again as new, fail `doctor`, and refuse their snapshots.

The arguments of each call are frozen too, with their order and their Python types. A part that is not text is hashed
as `ascii(part)`, so a tuple that becomes a list, a NamedTuple or an Enum gives another hash without any error.
"""

import hashlib


def digest(*parts: object) -> bytes:
    """Hash plain values (text, numbers, None, and tuples or lists of them) to 16 bytes, the same in every process."""
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        if isinstance(part, str):
            type_tag = b"s"
            data = part.encode("utf-8", "surrogatepass")
        else:
            type_tag = b"v"
            data = ascii(part).encode()
        # The length and the tag keep ("ab", "c") apart from ("a", "bc"), and "1" apart from 1.
        hasher.update(b"%d%c" % (len(data), type_tag))
        hasher.update(data)
    return hasher.digest()


def opaque_id(*parts: object) -> int:
    """A hash that fits a signed 64-bit column."""
    return int.from_bytes(digest(*parts)[:8]) >> 1
