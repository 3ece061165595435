"""Whether a host is this machine, so that what is sent to it crosses no network."""

import ipaddress


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False
