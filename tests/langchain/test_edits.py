"""An edit to a program's source changes its fingerprint, and running it does not."""

import sys
from types import ModuleType

import pytest

import cafe_adapters as ca
from tests.langchain.programs import script

SOURCE = '''
from typing import Annotated, Literal, TypedDict
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.example_selectors import SemanticSimilarityExampleSelector
from langchain_core.messages import SystemMessage
from langchain_core.prompts import FewShotPromptTemplate, PromptTemplate
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph, add_messages
from langgraph.store.memory import InMemoryStore
from pydantic import BaseModel, Field

llm = ChatOpenAI(model="small", base_url=URL)
notes = InMemoryVectorStore.from_texts(["a note"], DeterministicFakeEmbedding(size=3))
others = InMemoryVectorStore.from_texts(["a page"], DeterministicFakeEmbedding(size=4))
retriever = others.as_retriever()
selector = SemanticSimilarityExampleSelector.from_examples(
    [{"q": "an example"}], DeterministicFakeEmbedding(size=5), InMemoryVectorStore
)
shots = FewShotPromptTemplate(
    example_selector=selector, example_prompt=PromptTemplate.from_template("{q}"), suffix="{q}"
)
memory = InMemoryStore()
memory.put(("ann",), "food", {"likes": "pizza"})
RULES = SystemMessage("Be kind.")

class Grade(BaseModel):
    answer: Literal["ok", "bad"] = Field(description="Is it relevant?")

class Query(TypedDict):
    words: Annotated[str, ..., "What to search for."]

@tool
def weather(query: Annotated[str, "The city."]):
    """Looks outside."""

class State(BaseModel):
    question: str
    style: str = "short"
    drafts: Annotated[list, lambda old, new: (old + new)[-2:]] = []
    messages: Annotated[list, add_messages] = []
    answer: str = ""

def node(state):
    notes.similarity_search(state.question), retriever.invoke(shots.format(q=state.question))
    llm.bind_tools([weather, Query]).invoke(state.style)
    return {"answer": llm.with_structured_output(Grade).invoke("?").answer, "messages": [RULES]}

graph = StateGraph(State).add_node(node).add_edge(START, "node").compile(store=memory)
'''


@pytest.fixture
def load(server, monkeypatch):
    def load(source):
        module = ModuleType("users_app")
        monkeypatch.setitem(sys.modules, "users_app", module)
        module.URL = server.base_url
        exec(source, vars(module))
        return ca.from_langchain(module.graph), module.graph

    return load


def test_each_edit_is_seen(load):
    edits = ["a note", "a page", "an example", "pizza", "Be kind.", "bad", "Is it relevant?"]
    edits += ["What to search for.", "The city.", "short"]
    sources = {old: SOURCE.replace(f'"{old}"', '"other"') for old in edits}
    sources |= {old: SOURCE.replace(old, old.replace("2", "1")) for old in ["[-2:]"]}
    sources["embeddings"] = SOURCE.replace("size=3", "size=6")
    before = load(SOURCE)[0].fingerprint({})
    assert [old for old, new in sources.items() if load(new)[0].fingerprint({}) == before] == []


def test_running_and_loading_again_change_nothing(load, server):
    server.script = script
    system, graph = load(SOURCE)
    before = system.fingerprint({})
    assert system({}, "Q") == graph.invoke({"question": "Q"})["answer"] == "ok"
    assert ca.from_langchain(graph).fingerprint({}) == before == load(SOURCE)[0].fingerprint({})
