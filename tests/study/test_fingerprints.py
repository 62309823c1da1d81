import os
import subprocess
import sys

import pytest

from cafe_adapters.fingerprints import describe, digest

SOURCE = """
import functools, threading
PROMPTS = {"short": "Be brief."}
STOP = {"a", "b", "c", "d"}
API_KEY = "first-key-0123456789"
log, lock, count = [], threading.Lock(), 0
def helper(text):
    return text.strip()
class Bot:
    def __init__(self):
        self.k = 4
        self.seen = []
    def __call__(self, text):
        self.seen.append(text)
        return text * self.k
bot = Bot()
@functools.cache
def lookup(text):
    return text + "!"
def run(config, item):
    global count
    with lock:
        count += 1
        log.append(API_KEY)
    words = [word for word in item.split() if word not in STOP]
    return bot(helper(PROMPTS["short"])) + lookup(words[0])
"""


def load(source):
    namespace = {"__name__": "users_module"}
    exec(source, namespace)
    return namespace["run"]


def key(source):
    return digest(describe(load(source)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Be brief.", "Be thorough."),
        ("text.strip()", "text.lower()"),
        ("self.k = 4", "self.k = 5"),
        ("text * self.k", "text"),
        ('"!"', '"?"'),
        ("words[0]", "words[1]"),
    ],
)
def test_an_edit_to_what_a_function_uses_changes_its_key(old, new):
    assert key(SOURCE.replace(old, new)) != key(SOURCE)


def test_running_moving_and_a_new_api_key_change_nothing():
    run = load(SOURCE)
    run({}, "x y")
    assert digest(describe(run)) == key(SOURCE) == key("\n\n# a comment" + SOURCE)
    assert key(SOURCE.replace("first-key", "second-key")) == key(SOURCE)


def test_keys_are_equal_across_processes():
    script = f"{SOURCE}\nfrom cafe_adapters.fingerprints import *\nprint(digest(describe(run)))"
    keys = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(keys) == 1


def test_a_function_that_calls_a_dspy_program_changes_with_its_prompt_not_its_past(server):
    import dspy

    from tests.dspy_adapter.model import lm, reply

    class Program(dspy.Module):
        def __init__(self, instructions):
            self.answer = dspy.Predict(dspy.Signature("question -> answer", instructions))
            self.answer.lm = lm(server, cache=False)

        def forward(self, question):
            return self.answer(question=question)

    def calling(program):
        return lambda config, item: program(question=item).answer

    server.script = reply
    used = calling(Program("Be brief."))
    used({}, "Why?")
    assert describe(used) == describe(calling(Program("Be brief.")))
    assert describe(used) != describe(calling(Program("Be thorough.")))
