"""One small RAG system, built four ways. Its reader is the scripted server."""

import re

import dspy
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough
from langchain_openai import ChatOpenAI

import cafe_adapters as ca
from tests.dspy_adapter.model import lm, reply
from tests.server import Response


def fact(n):
    return {"id": f"d{n}", "text": f"The code of vault {n} is secret{n}."}


def items(count=12):
    return [
        {
            "id": f"q{n}",
            "text": f"What opens door {n}?",
            "reference": f"secret{n}",
            "gold_passages": [fact(n)],
        }
        for n in range(count)
    ]


def number(question):
    return int(re.search(r"door (\d+)", question)[1])


def search(query, k):
    """The right passage comes first, second or third, in turn."""
    n = number(query)
    ranking = [fact(1000 + n), fact(2000 + n)]
    ranking.insert(n % 3, fact(n))
    return ranking[:k]


def read(prompt):
    wanted = f"secret{number(prompt)}"
    return wanted if f"{wanted}." in prompt else "I don't know."


def script(request):
    if request.path == "/v1/chat/completions":
        is_dspy = "Your output fields" in request.prompt
        answer = read(request.prompt)
        return reply(request, answer=answer) if is_dspy else answer
    body = request.json
    found = search(body["q"], body["k"])
    texts = body.get("context") or [each["text"] for each in found]
    return Response({"hits": found, "answer": read(" ".join([body["q"], *texts]))})


class Search(BaseRetriever):
    k: int = 1

    def _get_relevant_documents(self, query, *, run_manager):
        return [Document(each["text"], id=each["id"]) for each in search(query, self.k)]


def join(documents):
    return "\n".join(each.page_content for each in documents)


def chat(server):
    return ChatOpenAI(model="m", base_url=server.base_url, api_key="test-key-not-real")


def rag_chain(retriever, llm):
    prompt = ChatPromptTemplate.from_template("{question}\n{context}")
    inputs = {"context": retriever | join, "question": RunnablePassthrough()}
    return inputs | prompt | llm | StrOutputParser()


def closed_book(server):
    return ChatPromptTemplate.from_template("{question}") | chat(server) | StrOutputParser()


def langchain(server):
    return rag_chain(Search(), chat(server)), {"retriever.k": [1, 2]}


class Program(dspy.Module):
    def __init__(self):
        super().__init__()
        self.retrieve = search
        self.k = 1
        self.respond = dspy.Predict("question, context -> answer")

    def forward(self, question):
        context = [each["text"] for each in self.retrieve(question, self.k)]
        return self.respond(question=question, context=context)


def with_lm(program, server):
    program.set_lm(lm(server))
    return program


def program(server):
    return with_lm(Program(), server), {"retrieve.k": [1, 2]}


def pipeline(server):
    pipe, url = ca.Pipeline(), server.base_url

    @pipe.technique("retrieve", gold=list)
    def keyword(ctx, query, k=1):
        return search(query, k)

    @pipe.technique("write")
    async def plain(ctx, query, found):
        prompt = "\n".join([query, *(each["text"] for each in found)])
        return await ca.complete("m", prompt, base_url=url)

    @pipe.compose
    async def run(config, item, ctx):
        found = await ctx.run("retrieve", query=item["text"])
        return await ctx.run("write", query=item["text"], found=found)

    return pipe, {"retrieve.k": [1, 2]}


def endpoint(server, gold=True, **options):
    body = {"q": "{{ item.text }}", "k": "{{ config.k }}"}
    body |= {"context": "{{ gold_passages }}"} if gold else {}
    options = {"output": "answer", "passages": "hits", **options}
    return ca.from_http(f"{server.url}/ask", json=body, **options), {"k": [1, 2]}


def study(built, **options):
    system, factors = built
    options = {"dataset": items(), "judge": ca.metrics.exact_match, **options}
    return ca.Study("rag", system=system, factors=factors, **options)
