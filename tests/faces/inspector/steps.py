"""What a user does on the page."""

BROKEN_PDF = b"%PDF-1.4 and no more"


def enter(page, **fields):
    for name, value in fields.items():
        page.locator(f"input[name={name}]").fill(str(value))
    page.keyboard.press("Enter")


def sign_in(page, secret, view):
    page.expected_statuses.append(401)
    page.goto(f"/#/{view}")
    enter(page, key=secret)
    page.get_by_role("button", name="Sign out").wait_for()


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, level=2))


def confirm(page, within, label):
    within.get_by_role("button", name=label).click()
    page.get_by_role("dialog").get_by_role("button", name=label).click()


def pairs(within):
    """The names and values of a list of facts."""
    return dict(zip(within.locator("dt").all_inner_texts(), within.locator("dd").all_inner_texts(), strict=True))
