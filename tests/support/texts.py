"""Comparing records and items by their text alone."""


def sorted_texts(items):
    return sorted(item.text for item in items)
