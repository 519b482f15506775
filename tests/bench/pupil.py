"""A scripted model whose success depends on what a strategy shows it."""

from langchain_core.embeddings import Embeddings

from tests.fakes import ScriptedModel

LESSON = "I forgot to carry.\nRule: Check the carry in every sum."
TASKS = [
    {"task_id": "easy", "task": "What is 1 + 1? (easy)", "reference": "right"},
    {"task_id": "hinted", "task": "What is 9 + 3? (hinted)", "reference": "right"},
    {"task_id": "taught", "task": "What is 58 + 67? (taught)", "reference": "right"},
    {"task_id": "hopeless", "task": "What is the last digit of pi? (hopeless)", "reference": "right"},
]


class SumsAreAlike(Embeddings):
    def embed_query(self, text):
        return [1.0, 0.0] if "+" in text else [0.0, 1.0]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


ALIKE = SumsAreAlike()


def is_reflecting(messages):
    return len(messages) == 1


def reply(messages):
    prompt = "\n".join(message.text for message in messages)
    if is_reflecting(messages):
        return LESSON
    knows = {"(easy)": True, "(hinted)": "not the expected answer" in prompt, "(taught)": "carry" in prompt}
    return (
        "Answer: right" if any(kind in prompt and known for kind, known in knows.items()) else "Answer: wrong"
    )


def pupil():
    return ScriptedModel(script=reply)
