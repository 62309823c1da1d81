"""An ordinary RAG chain, which knows nothing of the study."""

from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import Runnable, RunnablePassthrough

PROMPT = "{context}Answer this question directly, without repeating it: {question}"


def join(passages: list[Document]) -> str:
    return "".join(f"{passage.page_content}\n\n" for passage in passages)


def placebo(answer: str) -> str:
    """The paper's negative control: a last step that changes nothing."""
    return answer


def rag_chain(retriever: BaseRetriever, llm: BaseChatModel) -> Runnable:
    return (
        {"context": retriever | join, "question": RunnablePassthrough()}
        | ChatPromptTemplate([("human", PROMPT)])
        | llm
        | StrOutputParser()
        | placebo
    )
