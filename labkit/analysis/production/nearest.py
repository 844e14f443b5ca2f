"""Finding the winner for a size. Exported modules hold a copy of `nearest`, so it needs nothing."""


def nearest(winners: list[dict], sizes: dict, device: str | None) -> dict:
    """The configuration that won on `device` at the sizes closest to `sizes`, by their ratios."""
    devices = sorted({winner["device"] for winner in winners})
    if device not in devices and (device is not None or len(devices) > 1):
        raise LookupError(f"the device is one of {devices}, not {device!r}.")
    if set(sizes) != set(winners[0]["sizes"]):
        raise LookupError(f"the sizes to give are {list(winners[0]['sizes'])}, not {list(sizes)}.")

    def distance(winner: dict) -> float:
        product = 1.0 if device in (None, winner["device"]) else float("inf")
        for name, tuned in winner["sizes"].items():
            if isinstance(tuned, str) or isinstance(sizes[name], str):
                product *= 1.0 if tuned == sizes[name] else float("inf")
            else:
                one, other = (max(float(size), 1e-9) for size in (tuned, sizes[name]))
                product *= max(one / other, other / one)
        return product

    closest = min(winners, key=distance)
    if not distance(closest) < float("inf"):
        raise LookupError(f"nothing was tuned near {sizes}. A size that is a word must match.")
    return dict(closest["config"])
