"""A study that needs no key, network or download: a help-centre bot for an invented bike service.

The articles, questions and reference answers are model-written.
"""

from cafe_adapters.errors import require

require("langchain_core", extra="langchain", feature="The demo")

from cafe_adapters.demo.study import demo_study, help_centre_chain, questions  # noqa: E402

__all__ = ["demo_study", "help_centre_chain", "questions"]
