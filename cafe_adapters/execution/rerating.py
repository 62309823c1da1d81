"""Rating a run's stored answers with other raters."""

from collections.abc import Sequence
from typing import Any

from cafe_adapters.execution.ending import RERATING, Outcome, close_connections, explained
from cafe_adapters.execution.judging import Judging
from cafe_adapters.execution.plan import find_ratings
from cafe_adapters.execution.prices import PriceList, check_prices
from cafe_adapters.execution.progress import progress_bar
from cafe_adapters.execution.scheduler import Scheduler
from cafe_adapters.execution.session import CapReached, Limits, Options, Session, opening_tally
from cafe_adapters.execution.specs import with_ratings
from cafe_adapters.rating.panel import as_raters
from cafe_adapters.rating.rater import Rater
from cafe_adapters.rating.rubrics import Rubric
from cafe_adapters.redaction import remember_environment
from cafe_adapters.store.record import Record
from cafe_adapters.store.writer import Store


async def rate_again(
    record: Record,
    judge: Any,
    rubric: Rubric | Sequence[Rubric] | None,
    fallback: Rubric | None,
    primary: str | None,
    prices: PriceList,
    limits: Limits,
) -> Outcome:
    """`fallback` is the rubric for a judge that has none."""
    remember_environment()
    check_prices(prices)
    options = Options.of(limits)
    judges = judge if isinstance(judge, list | tuple) else [judge]
    if any(isinstance(each, Rater) and not hasattr(each, "rubric") for each in judges):
        rubric = rubric or fallback
    ratings = find_ratings(as_raters(judge, rubric), rubric, primary)
    try:
        with Store(record.path, run=record.run) as store:
            record = store.record()
            for rater in ratings.raters.values():
                rater.check(record.items)
            spec = with_ratings(record.spec, ratings)
            tally = opening_tally(store, spec, record.items, ["ok"])
            session = Session(store, options, prices, tally)
            judging = Judging(session, ratings.raters)
            with progress_bar(tally, wanted=options.progress):
                await Scheduler(session, spec, record.items, [], judging, keep=["ok"]).run()
            # Only now, so that a judge that fails or is interrupted leaves the run as it was.
            if session.error is None or isinstance(session.error, CapReached):
                store.save_spec(spec)
            return Outcome(store.record(), explained(session.error, tally, RERATING))
    finally:
        await close_connections()
