"""What a model call costs, from the offline table in `genai-prices` or the user's own."""

import functools
from collections.abc import Mapping

from cafe_adapters.errors import InputError

PriceList = Mapping[str, tuple[float, float]]
"""Model name to US dollars per million input and output tokens."""


def check_prices(prices: PriceList) -> None:
    if not isinstance(prices, Mapping):
        raise InputError(f"`prices` must map model names to (input, output), not {prices!r:.80}.")
    for model, price in prices.items():
        pair = isinstance(price, list | tuple) and len(price) == 2
        if not (pair and all(isinstance(each, int | float) and each >= 0 for each in price)):
            raise InputError(
                f"The price of {model!r} must be (input, output) in US dollars per million "
                f"tokens, not {price!r}."
            )


def price_of(
    model: str | None,
    input_tokens: int | None,
    output_tokens: int | None,
    *,
    cached_tokens: int = 0,
    prices: PriceList,
) -> float | None:
    """US dollars, or `None` when the price or the usage is unknown."""
    if model is None:
        return None
    own = prices.get(model) or prices.get(model.partition("/")[2])
    if own is not None and not any(own):
        return 0.0
    if input_tokens is None or output_tokens is None:
        return None
    if own is not None:
        return (input_tokens * own[0] + output_tokens * own[1]) / 1e6
    if (listed := _listing(model)) is None:
        return None
    from genai_prices import Usage, calc_price

    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=min(cached_tokens, input_tokens) or None,
    )
    return float(calc_price(usage, listed[0], provider_id=listed[1]).total_price)


def load_price_table() -> None:
    """Load the table now, so that loading it does not count towards a cell's latency."""
    _listing("gpt-4o")


@functools.cache
def _listing(model: str) -> tuple[str, str | None] | None:
    """The table's name and provider for `model`, which may read `provider/name`."""
    from genai_prices import Usage, calc_price

    provider, _, name = model.partition("/")
    for listing in [(name, provider), (model, None)] if name else [(model, None)]:
        try:
            calc_price(Usage(input_tokens=1), listing[0], provider_id=listing[1])
        except LookupError:
            continue
        return listing
    return None
