"""Which rules a message is shown, with real MiniLM unless a test counts requests."""

import random

import numpy as np
import pytest
from langchain_core.embeddings import Embeddings
from langgraph.store.memory import InMemoryStore

from benchmarks import memory_picks
from benchmarks.conventions import held_out
from reflexion_graph.memory import StoreMemory
from reflexion_graph.memory.embedder import DEFAULT_EMBEDDER
from reflexion_graph.memory.minilm import MiniLM
from tests.memory.parts import BagOfWords

HELMETS = "Helmets come in red, blue and black."
REFUNDS = "Refunds are paid within five working days."


class AllAlike(Embeddings):
    def embed_query(self, text):
        return [1.0, 0.0]

    def embed_documents(self, texts):
        return [self.embed_query(text) for text in texts]


def holding(*texts, **settings):
    memory = StoreMemory(InMemoryStore(), policy_tokens=0, **settings)
    memory.add_all([{"text": text} for text in texts])
    return memory


def picks(memory, *messages):
    return [rule.text for rule in memory.brief([("user", message) for message in messages]).rules]


def test_a_paraphrase_finds_its_rule_and_an_unrelated_message_finds_none():
    memory = holding(HELMETS, REFUNDS)
    assert picks(memory, "How long until I am reimbursed and get my money back?") == [REFUNDS]
    assert picks(memory, "Who painted the Mona Lisa?") == []


def test_spelling_decides_where_the_embedder_cannot():
    rules = [f"Error {code} needs fix {fix}." for fix, code in enumerate(["E4417", "E4471", "E7144"])]
    memory = holding(*rules, embeddings=AllAlike(), max_rules=1)
    assert picks(memory, "I get error e4471") == [rules[1]]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("Put a clean mug on the desk.", "Put a clean cup on the desk."),
        ("Ich habe mein Passwort vergessen", "Ich habe das Passwort leider vergessen"),
    ],
)
def test_a_rule_is_found_by_the_task_that_it_was_learned_on(task, message):
    memory = holding()
    memory.add("Open every door first.")
    assert picks(memory, message) == []
    memory = holding()
    memory.add("Open every door first.", task=task)
    assert picks(memory, message) == ["Open every door first."]


def test_a_follow_up_keeps_the_subject_and_a_new_subject_goes_first():
    memory = holding(HELMETS, REFUNDS)
    assert picks(memory, "And for children?") == []
    assert picks(memory, "Do you have helmets in red?", "And for children?") == [HELMETS]
    assert picks(memory, "Do you have helmets in red?", "When are refunds paid?") == [REFUNDS, HELMETS]


def test_the_question_at_the_end_of_a_long_message_counts():
    message = "The weather was fine, and we walked along the river. " * 400 + "\nWhen are refunds paid?"
    assert picks(holding(HELMETS, REFUNDS, min_similarity=-1), message) == [REFUNDS, HELMETS]


@pytest.mark.parametrize("language", ["German", "Spanish", "Chinese", "Russian"])
def test_rules_in_another_language_are_found_and_not_all_shown(language):
    related, unrelated = memory_picks.language(language, language)
    assert sum(each.found for each in related) >= 6
    assert sum(each.shown for each in related) <= 12
    assert sum(each.shown for each in unrelated) <= 3


def test_with_no_floor_any_message_gets_every_rule():
    chance = random.Random(0)
    rules = ["???", "退款", "é", REFUNDS]
    memory = holding(*rules, min_similarity=-1)
    for _ in range(30):
        message = "".join(chance.choices("ab é退款ก\u0301\ud83d😀?7\n", k=chance.randint(1, 12))) + "."
        assert sorted(picks(memory, message)) == sorted(rules)


def test_a_warm_recall_embeds_only_the_new_message():
    words = BagOfWords()
    memory = holding(embeddings=words)
    memory.add_all([{"text": f"Rule {number}.", "task": f"Task {number}."} for number in range(20)])
    picks(memory, "First")
    words.seen.clear()
    picks(memory, "First", "Second")
    assert words.seen == ["Second"]


@pytest.mark.parametrize("text", [REFUNDS, "退款会在五个工作日内退回。", "Check the order first. " * 60])
def test_the_vector_of_a_rule_is_the_models_own(text):
    [vector] = DEFAULT_EMBEDDER.embed([text])
    assert np.allclose(vector, MiniLM().embed_query(text), atol=1e-6)


def test_one_rare_english_word_is_still_matched_by_meaning():
    rule = "Give the money back within five working days."
    assert holding(rule).explain("Reimbursement?")[0].score > 0.2


def test_an_embedder_that_the_user_chose_is_trusted_in_any_language():
    memory = holding("退款会在五个工作日内退回。", embeddings=AllAlike())
    assert len(picks(memory, "Wann kommt meine Erstattung?")) == 1


@pytest.mark.integration
@pytest.mark.parametrize(
    ("settings", "found", "shown"),
    [({"max_rules": 8}, 0.88, 5.5), ({"apart": True}, 0.93, 6), ({"crowded": True}, 0.75, 20)],
)
def test_held_out_conventions_get_their_facts_among_few_others(benchmark_data, settings, found, shown):
    results = held_out(memory_picks.conventions(benchmark_data, **settings))
    assert np.mean([each.found for each in results]) >= found
    assert np.mean([each.shown for each in results]) <= shown


@pytest.mark.integration
def test_held_out_questions_get_their_policy_and_unrelated_messages_seldom_get_one(benchmark_data):
    related, unrelated = map(held_out, memory_picks.policies(benchmark_data, max_rules=8))
    assert np.mean([each.found for each in related]) >= 0.87
    assert np.mean([each.shown > 0 for each in unrelated]) <= 0.14
