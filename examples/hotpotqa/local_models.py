"""Hugging Face models that run in this process, as LangChain retrievers and a chat model.

Each model is loaded once and serves one call at a time: its tokenizer is not thread-safe, and on a
CPU more calls at once would only slow each other down.
"""

import functools
import threading
from typing import Any, Self

import numpy as np
from langchain_core.documents import Document
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.retrievers import BaseRetriever

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

_SEARCHING = threading.Lock()


@functools.cache
def load_embedder() -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(EMBEDDER)


@functools.cache
def load_reranker() -> Any:
    from sentence_transformers import CrossEncoder

    return CrossEncoder(RERANKER)


@functools.cache
def load_generator(name: str) -> tuple[Any, Any, threading.Lock]:
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer

    seq2seq = AutoConfig.from_pretrained(name).is_encoder_decoder
    kind = AutoModelForSeq2SeqLM if seq2seq else AutoModelForCausalLM
    # Most CPUs only emulate bfloat16.
    model = kind.from_pretrained(name, dtype="float32")
    return AutoTokenizer.from_pretrained(name), model, threading.Lock()


def embed(texts: list[str]) -> np.ndarray:
    with _SEARCHING:
        return load_embedder().encode(texts, normalize_embeddings=True)


class Dense(BaseRetriever):
    """The paragraphs nearest to the question."""

    corpus: list[Document]
    vectors: np.ndarray
    k: int = 2

    @classmethod
    def index(cls, corpus: list[Document]) -> Self:
        return cls(corpus=corpus, vectors=embed([each.page_content for each in corpus]))

    def nearest(self, query: str, count: int) -> list[Document]:
        order = np.argsort(-self.vectors @ embed([query])[0])
        return [self.corpus[index] for index in order[:count]]

    def _get_relevant_documents(self, query: str, *, run_manager: Any) -> list[Document]:
        return self.nearest(query, self.k)


class Reranked(Dense):
    """The nearest paragraphs, reordered by a cross-encoder."""

    candidates: int = 12

    def _get_relevant_documents(self, query: str, *, run_manager: Any) -> list[Document]:
        found = self.nearest(query, self.candidates)
        with _SEARCHING:
            scores = load_reranker().predict([(query, each.page_content) for each in found])
        return [found[index] for index in np.argsort(-scores)[: self.k]]


class LocalChat(BaseChatModel):
    """Greedy decoding with a chat model, or with an encoder-decoder such as flan-t5."""

    model: str
    max_tokens: int = 24

    @property
    def _llm_type(self) -> str:
        return "transformers"

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **_: Any
    ) -> ChatResult:
        tokenizer, model, lock = load_generator(self.model)
        with lock:
            if tokenizer.chat_template:
                inputs = tokenizer.apply_chat_template(
                    convert_to_openai_messages(messages),
                    add_generation_prompt=True,
                    return_tensors="pt",
                )
            else:
                inputs = tokenizer("\n".join(each.text for each in messages), return_tensors="pt")
            tokens = model.generate(**inputs, max_new_tokens=self.max_tokens, do_sample=False)[0]
            read = inputs["input_ids"].shape[1]
            # A decoder's output starts with its prompt, an encoder-decoder's with a start token.
            written = tokens[1 if model.config.is_encoder_decoder else read :]
            text = tokenizer.decode(written, skip_special_tokens=True)
        usage = {
            "input_tokens": read,
            "output_tokens": len(written),
            "total_tokens": read + len(written),
        }
        return ChatResult(
            generations=[ChatGeneration(message=AIMessage(text, usage_metadata=usage))]
        )
