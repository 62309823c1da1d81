"""Two chains score alike and need opposite repairs. It runs offline, in a few seconds.

One finds the right note for 70% of questions and reads it correctly 95% of the time. The other has
those rates the other way round. Neither chain knows anything of the study.
"""

import random

from langchain_core.documents import Document
from langchain_core.language_models import SimpleChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnablePassthrough

import cafe_adapters as ca


def note(locker):
    return f"The code for locker {locker} is {7919 * locker % 10007}"


def succeeds(rate, *seed):
    return random.Random(repr(seed)).random() < rate


class Search(BaseRetriever):
    rate: float

    def _get_relevant_documents(self, query, *, run_manager):
        locker = int(query.split()[-1])
        return [Document(note(locker if succeeds(self.rate, "search", query) else locker + 1))]


class Reader(SimpleChatModel):
    rate: float
    _llm_type = "reader"

    def _call(self, messages, **options):
        context, question = (message.content for message in messages)
        return context.split()[-1] if succeeds(self.rate, "read", question) else "no idea"


def chain(retrieval, generation):
    search = Search(rate=retrieval) | (lambda found: found[0].page_content)
    return (
        {"context": search, "question": RunnablePassthrough()}
        | ChatPromptTemplate([("system", "{context}"), ("human", "{question}")])
        | Reader(rate=generation)
        | StrOutputParser()
    )


study = ca.Study(
    name="rag-diagnosis",
    system={"A": chain(0.70, 0.95), "B": chain(0.95, 0.70)},
    dataset=[
        {
            "text": f"Open locker {n}",
            "reference": note(n).split()[-1],
            "gold_passages": [note(n)],
        }
        for n in range(200)
    ],
    judge=ca.metrics.exact_match,
)

if __name__ == "__main__":
    print(study.run(gold_context=True).diagnose())
