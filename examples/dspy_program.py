"""Does a DSPy RAG program gain from more passages, or from chain of thought?

Set OPENAI_API_KEY, and OPENAI_BASE_URL for a server other than OpenAI's.
"""

import os

import dspy
from dspy.dsp.utils import dotdict

import cafe_adapters as ca

FACTS = {
    "Where is the Orla library?": ("The Orla library is on Mill Street.", "Mill Street"),
    "When does the Orla market open?": ("The Orla market opens on Saturday.", "Saturday"),
    "Who founded Orla?": ("Orla was founded by Ada Finch.", "Ada Finch"),
    "Which river runs through Orla?": ("The river Senn runs through Orla.", "Senn"),
}


def keyword_search(query, k):
    words = set(query.lower().split())
    passages = [passage for passage, _ in FACTS.values()]
    passages.sort(key=lambda passage: -len(words & set(passage.lower().split())))
    return [dotdict(long_text=passage) for passage in passages[:k]]


class RAG(dspy.Module):
    def __init__(self):
        self.retrieve = dspy.Retrieve(k=2)
        self.answer = dspy.ChainOfThought("context, question -> answer")

    def forward(self, question):
        return self.answer(context=self.retrieve(question).passages, question=question)


lm = dspy.LM("openai/gpt-4o-mini", model_type="chat", api_base=os.getenv("OPENAI_BASE_URL"))
with dspy.context(lm=lm, rm=keyword_search):  # or dspy.configure(...)
    system = ca.from_dspy(RAG())

study = ca.Study(
    name="dspy-rag",
    system=system,
    factors={"retrieve.k": [1, 3], "answer.module": ["Predict", "ChainOfThought"]},
    dataset=[
        dspy.Example(question=question, answer=answer).with_inputs("question")
        for question, (_, answer) in FACTS.items()
    ],
    judge=dspy.evaluate.answer_exact_match,
)

if __name__ == "__main__":
    print(study.run().report())
