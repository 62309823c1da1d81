"""Reads HotpotQA questions in the layout of its Hugging Face edition."""

import json
from pathlib import Path
from typing import Any

from langchain_core.documents import Document


def read_questions(path: Path) -> tuple[list[dict[str, Any]], list[Document]]:
    """The items, and one corpus of all their paragraphs.

    Among a question's own ten paragraphs, retrieval would be too easy to show anything.
    """
    items, corpus = [], {}
    for question in json.loads(path.read_text(encoding="utf-8")):
        context = question["context"]
        for title, sentences in zip(context["title"], context["sentences"], strict=True):
            corpus[title] = f"{title}: {''.join(sentences)}"
        gold = dict.fromkeys(question["supporting_facts"]["title"])
        items.append(
            {
                "id": question["id"],
                "text": question["question"],
                "reference": question["answer"],
                "gold_passages": [{"id": title, "text": corpus[title]} for title in gold],
            }
        )
    return items, [Document(text, id=title) for title, text in corpus.items()]
