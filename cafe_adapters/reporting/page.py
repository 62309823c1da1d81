"""The report as one web page."""

from functools import cache
from importlib.resources import files

from jinja2 import Environment, StrictUndefined, Template

from cafe_adapters.reporting.facts import Facts
from cafe_adapters.reporting.outline import outline, subtitle
from cafe_adapters.reporting.plots import draw_all
from cafe_adapters.reporting.summary import summarise
from cafe_adapters.reporting.svg import as_svg


def as_page(facts: Facts) -> str:
    plots = {
        name: {"title": figure.get_label(), "svg": as_svg(figure)}
        for name, figure in draw_all(facts).items()
    }
    return _template().render(
        title=facts.title,
        subtitle=subtitle(facts),
        summary=summarise(facts),
        sections=outline(facts),
        plots=plots,
    )


@cache
def _template() -> Template:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
