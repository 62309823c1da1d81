import runpy
from pathlib import Path


def test_the_example_runs(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.base_url)
    server.script = lambda request: request.json["messages"][0]["content"]
    study = runpy.run_path(Path(__file__).parents[2] / "examples" / "langchain_rag.py")["study"]
    scores = study.run(track=False).verdicts.groupby("retriever.k").score.mean()
    assert 0.5 < scores[1] < scores[4]
