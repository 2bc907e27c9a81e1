def discounted(cents: int, percent: int) -> int:
    """Take a whole percentage off. A fraction of a cent goes to the customer."""
    if percent < 0:
        raise ValueError("percent must be from 0 to 100")
    return cents * (100 - percent) // 100
