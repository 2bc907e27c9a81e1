def total(lines: list[tuple[int, int]]) -> int:
    """Add up lines of (price in cents, quantity)."""
    return sum(price * quantity for price, quantity in lines)
