"""Which part of a LangChain RAG chain matters?

Set OPENAI_BASE_URL and OPENAI_API_KEY for any OpenAI-compatible server, and MODEL to one of its
models. Then run this file, or `cafe-adapters run examples/langchain_rag.py`.
"""

import os

from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnablePassthrough
from langchain_openai import ChatOpenAI

import cafe_adapters as ca
from cafe_adapters.demo.search import BM25
from cafe_adapters.demo.study import articles, join, questions

prompt = ChatPromptTemplate(
    [("system", "Answer from these articles.\n{context}"), ("human", "{question}")]
)
llm = ChatOpenAI(model=os.getenv("MODEL", "gpt-4.1-mini"), base_url=os.environ["OPENAI_BASE_URL"])
chain = (
    {"context": BM25(articles=articles()) | join, "question": RunnablePassthrough()}
    | prompt
    | llm
    | StrOutputParser()
)

study = ca.Study(
    name="langchain-rag",
    system=ca.from_langchain(chain),
    factors={"retriever.k": [1, 4], "llm.temperature": [0.0, 1.0]},
    dataset=questions()[:24],
    judge=ca.metrics.contains,
)

if __name__ == "__main__":
    print(study.run().report())
