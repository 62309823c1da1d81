"""Finding and naming parts, wherever the user's code keeps them."""

import subprocess
import sys
import textwrap
import types

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.runnables import RouterRunnable, RunnableLambda, RunnableParallel, chain
from langgraph.func import entrypoint, task
from langgraph.graph import MessagesState, StateGraph

import cafe_adapters as ca
from cafe_adapters.errors import CafeError, FactorError, InputError
from tests.langchain.parts import ask, chat, one_cell, sent, study


def module(source, **names):
    """A module of the user's, with no source file."""
    made = types.ModuleType("users_module")
    vars(made).update(names)
    exec(textwrap.dedent(source), vars(made))
    return made


HIDING_PLACES = {
    "global": "def run(text): return llm.invoke(text)",
    "helper": "def helper(t): return llm.invoke(t)\ndef run(text): return helper(text)",
    "dict": "models = {'a': [llm]}\ndef run(text): return models['a'][0].invoke(text)",
    "default": "def run(text, model=llm): return model.invoke(text)",
    "returned": "def run(text): return llm",
    "comprehension": "def run(text): return [llm.invoke(t) for t in [text]][0]",
    "recursion": "def run(text, n=2): return run(text, n - 1) if n else llm.invoke(text)",
    "module": "def run(text): return settings.llm.invoke(text)",
    "package": "def run(text): return app.settings.llm.invoke(text)",
    "imported in a factory": "run = (lambda own: lambda text: own.llm.invoke(text))(settings)",
    "partial": """
        import functools
        run = functools.partial(lambda text, model: model.invoke(text), model=llm)
    """,
    "decorator": """
        import functools
        def logged(f): return functools.wraps(f)(lambda text: f(text))
        @logged
        def run(text): return llm.invoke(text)
    """,
    "attribute": """
        import threading
        class Bot:
            def __init__(self): self.model, self.lock = llm, threading.Lock()
            def __call__(self, text): return self.model.invoke(text)
        run = Bot()
    """,
    "method": """
        class Bot:
            def answer(self, text): return self.helper(text)
            def helper(self, text): return llm.invoke(text)
        run = Bot().answer
    """,
    "__call__": """
        class Bot:
            def __call__(self, text, config): return llm.invoke(text, config)
        run = Bot()
    """,
    "property": """
        import functools
        class Bot:
            @property
            def model(self): return self.kept
            @functools.cached_property
            def kept(self): return llm
            def answer(self, text): return self.model.invoke(text)
        run = Bot().answer
    """,
    "static and class methods": """
        class Bot:
            @staticmethod
            def model(): return llm
            @classmethod
            def ask(cls, model, text): return (model if model is llm else cls).invoke(text)
            def answer(self, text): return self.ask(self.model(), text)
        run = Bot().answer
    """,
    "slots": """
        import dataclasses
        @dataclasses.dataclass(slots=True, frozen=True)
        class Context:
            model: object
        context = Context(llm)
        def run(text): return context.model.invoke(text)
    """,
    "namespace": """
        import types
        app = types.SimpleNamespace(model=llm)
        def run(text): return app.model.invoke(text)
    """,
}


@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_model_is_reached(place, server):
    llm = chat(server)
    names = {"llm": llm, "settings": module("", llm=llm)}
    run = RunnableLambda(module(HIDING_PLACES[place], **names, app=module("", **names)).run)
    assert one_cell(ca.from_langchain(run), {"llm.model": "large"})[0] == "ok"
    run.invoke("Q")
    assert sent(server, "model") == ["large", "small"]


def test_tasks_and_models_chosen_by_middleware_are_reached(server):
    llm, advanced = chat(server), chat(server, "advanced")

    @wrap_model_call
    def choose(request, handler):
        return handler(request.override(model=advanced))

    @task
    def draft(text):
        return llm.invoke(text).content

    @entrypoint()
    def workflow(text):
        return draft(text).result()

    agent = create_agent(llm, [], middleware=[choose])
    assert models(agent) == ["llm", "advanced"]
    one_cell(ca.from_langchain(agent), {"advanced.model": "a"})
    for name in "bc":
        one_cell(ca.from_langchain(workflow), {"llm.model": name})
    assert sent(server, "model") == ["a", "b", "c"]


def test_a_node_that_is_an_async_object_is_reached(server):
    source = """
        class Node:
            async def __call__(self, state):
                chunks = llm.astream(state["messages"], stream_usage=True)
                return {"messages": [chunk async for chunk in chunks]}
    """
    node = module(source, llm=chat(server)).Node()
    graph = StateGraph(MessagesState).add_node("node", node).set_entry_point("node").compile()
    system = ca.from_langchain(graph)
    assert one_cell(system, {"llm.model": "large"})[0] == "ok"
    assert sent(server, "model") == ["large"]
    with pytest.raises(FactorError, match=r"levels of 'llm\.model'"):
        system.variant({"node": "large"})


def test_routers_and_maps_are_reached(server):
    router = RouterRunnable({"maths": chat(server), "law": chat(server)})
    system = ca.from_langchain(
        router.map(), input=lambda item: [{"key": "law", "input": item["text"]}]
    )
    one_cell(system, {"law.model": "lawyer"})
    assert sent(server, "model") == ["lawyer"]


def test_a_copied_function_sees_its_modules_live_state(server):
    source = """
        suffix, log = "old", []
        def update():
            global suffix
            suffix = "new"
        def run(text):
            update()
            log.append(text)
            return llm.invoke(suffix)
    """
    users = module(source, llm=chat(server))
    one_cell(ca.from_langchain(RunnableLambda(users.run)))
    assert (server.requests[0].prompt, users.log) == ("new", ["Question 0?"])


def test_what_is_assigned_to_a_module_reaches_it(server):
    settings = module("def read(): return asked", llm=chat(server), asked="nothing")
    source = """
        def run(text):
            settings.asked = text
            return settings.llm.invoke(settings.read() + settings.asked)
    """
    one_cell(ca.from_langchain(RunnableLambda(module(source, settings=settings).run)))
    assert server.requests[0].prompt == "Question 0?" * 2


def test_a_function_that_assigns_a_global_is_left_alone_and_listed(server):
    source = """
        calls = 0
        def run(text):
            global calls
            calls += 1
            return llm.invoke(text)
    """
    users = module(source, llm=chat(server))
    system = ca.from_langchain(RunnableLambda(users.run))
    assert (one_cell(system)[1].stages[0].input_tokens, users.calls) == (2, 1)
    with pytest.raises(FactorError, match=r"run\(\) uses it and also assigns to a global"):
        system.variant({"llm.model": "large"})


def test_a_model_behind_super_is_listed(server):
    source = """
        class Base:
            def answer(self, text): return llm.invoke(text)
        class Bot(Base):
            def answer(self, text): return super().answer(text)
    """
    system = ca.from_langchain(RunnableLambda(module(source, llm=chat(server)).Bot().answer))
    assert system.unreachable["llm"].startswith("Bot.answer (in Base) uses it")
    assert system({}, "Q") == "ok"


def test_a_use_that_cannot_be_followed_stops_the_study(server):
    source = "def run(text): return llm.invoke(globals()['hidden'].invoke(text).content)"
    llm = chat(server)
    run = RunnableLambda(module(source, llm=llm, hidden=llm).run)
    with pytest.raises(CafeError, match="route that cannot be followed"):
        study(run, {"llm.model": ["a", "b"]}).run(track=False)
    assert not server.requests


def models(runnable):
    return [
        name for name, knob in ca.from_langchain(runnable).knobs.items() if knob.kind == "module"
    ]


def test_names(server):
    one, grader, writer = chat(server), chat(server), chat(server)
    assert models(ask(one) | one) == ["llm"]
    assert models(ask(one) | writer) == ["llm", "llm_2"]
    assert models(RunnableParallel(a=one, b=writer)) == ["a", "b"]
    assert models(chain(lambda x: writer.invoke(grader.invoke(x)))) == ["grader", "writer"]


def test_run_names_tell_two_uses_of_one_model_apart(server):
    llm = chat(server)
    runnable = ask(llm.with_config(run_name="draft")) | llm.with_config(run_name="edit")
    one_cell(ca.from_langchain(runnable), {"edit.model": "large"})
    assert sent(server, "model") == ["small", "large"]


def test_one_factor_sets_every_model(server):
    factor = ca.Factor("model", ["a", "b"], knobs="*.model")
    study(ask(chat(server)) | chat(server), [factor], dataset=["Q"], judge=None).run(track=False)
    assert sorted(sent(server, "model")) == ["a", "a", "b", "b"]


def test_what_is_not_a_runnable_or_is_too_deep_is_refused(server):
    with pytest.raises(InputError, match=r"\.compile\(\)"):
        ca.from_langchain(StateGraph(MessagesState))
    deep = chat(server)
    for level in range(100):
        deep = RunnableParallel(answer=deep)
        if level == 50:
            assert one_cell(ca.from_langchain(deep, output=str), {"llm.model": "deep"})
    with pytest.raises(InputError, match="nested over"):
        ca.from_langchain(deep)


def test_without_langchain_the_error_names_the_extra():
    code = "import sys, cafe_adapters; sys.modules['langchain_core'] = None\n"
    code += "cafe_adapters.from_langchain"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "needs the 'langchain' extra" in error
