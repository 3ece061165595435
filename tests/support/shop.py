"""A small repository with its history, and a mail thread, for tests of what packs hold."""

from tests.support.builders import commit, mail, mailbox, put

_RULES = "".join(
    f'    if order.country == "C{number}":\n        total += surcharge(order, {number})\n' for number in range(40)
)
BILLING = f'''"""Charging customers."""

from shop.retry import with_backoff

VAT_RATE = 0.19


def surcharge(order, percent):
    return order.amount * percent / 100


def compute_total(order):
    """The amount with tax and surcharges."""
    total = order.amount * (1 + VAT_RATE)
{_RULES}    return round(total, 2)


def charge_card(gateway, order):
    if order.amount <= 0:
        raise ValueError("an order must cost something")
    return with_backoff(lambda: gateway.charge(compute_total(order)))
'''
RETRY = '''"""Trying again."""

import time


def with_backoff(action, attempts=3):
    """Call the action, and wait twice as long after each failure."""
    for attempt in range(attempts):
        try:
            return action()
        except TimeoutError:
            time.sleep(2**attempt)
    raise TimeoutError("the gateway never answered")
'''
SHIPPING = """from shop.retry import with_backoff


def book_courier(courier, parcel):
    label = with_backoff(lambda: courier.book(parcel))
    return label.tracking_number
"""
TESTS = '''from shop.retry import with_backoff


def test_backoff_gives_up():
    """The backoff waits longer after each failure, and then gives up."""
    assert not with_backoff(list, attempts=1)


def test_backoff_returns_the_result():
    assert with_backoff(lambda: 7) == 7
'''
CHANGELOG = """# Changelog

## 1.2.0

### Added

* Couriers can be booked.

### Fixed

* Totals are rounded to cents.

## 1.1.0

### Added

* Cards are charged again after a timeout.
"""
README = """# Shop

## Installing

Run `pip install shop`, and set `SHOP_GATEWAY` to the address of the gateway.

## Charging a card

Call `charge_card` with a gateway and an order.
"""


def make_shop(folder):
    commit(folder, {"shop/billing.py": BILLING, "README.md": README}, "Start the shop", date="2024-01-05T10:00:00Z")
    files = {"shop/retry.py": RETRY, "tests/test_retry.py": TESTS, "vendor/other/retry.py": RETRY.replace("3", "5")}
    commit(folder, files, "Survive a slow gateway", author="Bo Lind", date="2024-02-05T10:00:00Z")
    commit(folder, {"shop/shipping.py": SHIPPING}, "Send parcels", date="2024-03-05T10:00:00Z")
    commit(folder, {"CHANGELOG.md": CHANGELOG}, "Write down the releases", date="2024-04-05T10:00:00Z")
    return folder


def make_thread(folder):
    """The last mail of the thread about the office settles it, and shares no word with its subject."""
    bodies = [
        ("Ann Roe", "Should the office move to the harbour or to the old mill? The office lease ends in June."),
        ("Bo Lind", "The harbour office is dearer, but the office at the mill has no lift."),
        ("Cy Marsh", "I measured both: the office at the harbour is larger."),
        ("Di Novak", "The office at the mill has better light, and the office rent is lower."),
        ("Ann Roe", "I signed for the second one this morning.\n\nSent from my phone"),
    ]
    mails = []
    for number, (name, body) in enumerate(bodies):
        headers = {"Date": f"{number + 1} May 2024 12:00:00 +0000"}
        if number:
            headers |= {"In_Reply_To": f"<m{number - 1}@example.org>", "References": "<m0@example.org>"}
        subject = "Re: Office move" if number else "Office move"
        mails.append(mail(body, f"m{number}@example.org", f"{name} <{number}@example.org>", subject, **headers))
    mails.append(
        mail("The printer is out of toner.", "p@example.org", subject="Printer", Date="3 May 2024 13:00 +0000")
    )
    return put(folder, {"inbox.mbox": mailbox(*mails)})
