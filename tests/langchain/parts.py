"""Components and helpers for the LangChain tests."""

import asyncio

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_core.vectorstores import InMemoryVectorStore
from langchain_openai import ChatOpenAI

import cafe_adapters as ca
from cafe_adapters.execution.cell import CELL, Cell
from cafe_adapters.execution.loop import block_on
from cafe_adapters.execution.sharing import SharedCalls
from tests.server import Response

ITEMS = [{"id": str(n), "text": f"Question {n}?", "reference": "ok"} for n in range(3)]


class Letters(Embeddings):
    def embed_query(self, text):
        return [1.0 + text.count(letter) for letter in "0123456789"]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def store():
    documents = [Document(f"PASSAGE {n}", id=f"p{n}", metadata={"page": n}) for n in range(10)]
    return InMemoryVectorStore.from_documents(documents, Letters())


def chat(server, model="small", **settings):
    settings = {"api_key": "test-key-not-real", **settings}
    return ChatOpenAI(model=model, base_url=server.base_url, **settings)


def join(documents):
    return "\n".join(document.page_content for document in documents)


def ask(llm):
    return ChatPromptTemplate.from_template("Answer this: {question}") | llm | StrOutputParser()


def rag(retriever, llm):
    prompt = ChatPromptTemplate([("system", "Use these.\n{context}"), ("human", "{question}")])
    return (
        {"context": retriever | join, "question": RunnablePassthrough()}
        | prompt
        | llm
        | StrOutputParser()
    )


async def answer_in(cell, variant, item):
    CELL.set(cell)
    return await variant(item)


def one_cell(system, config=None, item=ITEMS[0], **cell):
    """The answer and the cell that recorded it."""
    cell = Cell(**cell)
    return block_on(answer_in(cell, system.variant(config or {}), item)), cell


def together(system, configs, *, share=True):
    """One item under several configurations at once, as (answer, cell) pairs."""
    calls = SharedCalls()
    cells = [Cell(calls=calls if share else SharedCalls()) for _ in configs]

    async def run():
        variants = [system.variant(config) for config in configs]
        return await asyncio.gather(*map(answer_in, cells, variants, [ITEMS[0]] * len(cells)))

    return list(zip(block_on(run()), cells, strict=True))


def study(runnable, factors, **options):
    system = runnable if isinstance(runnable, ca.System) else ca.from_langchain(runnable)
    options = {"dataset": ITEMS, "judge": ca.metrics.exact_match, **options}
    return ca.Study(system=system, factors=factors, **options)


def sent(server, name):
    return [request.json.get(name) for request in server.requests]


def tool_call(name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"tool_calls": [{"id": "call_1", "type": "function", "function": function}]}


def anthropic_reply(request, text="ok"):
    return Response(
        {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": request.json["model"],
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 11, "output_tokens": 3},
        }
    )
