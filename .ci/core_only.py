"""The installed package must run and report a study with no extra, and name the one it lacks."""

import sys

import cafe_adapters as ca

study = ca.Study(
    system=lambda config, item: item["text"][: config["letters"]],
    factors={"letters": [2, 3]},
    dataset=[{"question": str(n), "answer": str(n)} for n in range(80, 120)],
    judge=ca.metrics.exact_match,
)
result = study.run(track=False)
assert "Ship letters=3" in result.report()
assert "<svg" in result.html() or "<img" in result.html()
assert "site-packages" in ca.__file__

try:
    ca.from_dspy(None)
except ca.errors.MissingExtraError as error:
    print(error)
else:
    sys.exit("from_dspy did not ask for its extra")
