"""A chat model that answers by copying a few words from its context."""

import re
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.outputs import ChatGeneration, ChatResult

from cafe_adapters.demo.search import stems

NO_ANSWER = "I could not find that."

# How a question is put, and what its answer looks like.
_SHAPES = {
    r"how much": r"\$[\d,.]*\d",
    r"how (long|old)|^when": r"\d+ (?:second|minute|hour|day|week|month|year)s",
    r"how far": r"\d+ (?:kilo)?metres",
    r"how fast": r"\d+ km/h",
    r"how many": r"\d+ [a-z]+",
    r"percentage": r"\d+%",
    r"weight": r"\d+ kg",
    r"^where": r"(?<=the )[A-Z]\w+(?: [A-Z]\w+)?",
}


def read(question: str, context: str) -> str:
    """From the sentence most like the question, the words of the kind that it asks for."""
    asked = (shape for cue, shape in _SHAPES.items() if re.search(cue, question.lower()))
    shape, wanted = next(asked, r".+"), set(stems(question))
    best, answer = 0, NO_ANSWER
    for sentence in re.split(r"(?<=\.)\s+", context):
        overlap = len(wanted.intersection(stems(sentence)))
        if overlap > best and (span := re.search(shape, sentence)):
            best, answer = overlap, span[0]
    return answer


class ExtractiveReader(BaseChatModel):
    """Takes the last message as the question and those before it as the context."""

    @property
    def _llm_type(self) -> str:
        return "extractive-reader"

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **kwargs: Any
    ) -> ChatResult:
        *context, question = (str(message.text) for message in messages)
        answer = read(question, "\n".join(context))
        given, written = len(" ".join([*context, question]).split()), len(answer.split())
        usage = UsageMetadata(
            input_tokens=given, output_tokens=written, total_tokens=given + written
        )
        metadata = {"model_name": self._llm_type}
        message = AIMessage(answer, usage_metadata=usage, response_metadata=metadata)
        return ChatResult(generations=[ChatGeneration(message=message)])
