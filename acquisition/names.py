"""Makes names unique."""

from collections.abc import Iterable


def deduplicate_names(names: Iterable[str]) -> list[str]:
    """Return `names` with the suffix _2, _3 and so on added to each repeated one."""
    unique_names: dict[str, None] = {}
    numbers: dict[str, int] = {}
    for name in names:
        candidate = name
        while candidate in unique_names:
            numbers[name] = numbers.get(name, 1) + 1
            candidate = f"{name}_{numbers[name]}"
        unique_names[candidate] = None
    return list(unique_names)
