"""What holds after any history of teaching and review, on seeded random ones."""

import io
from contextlib import suppress
from datetime import date, timedelta
from random import Random

import pytest
from langgraph.store.memory import InMemoryStore

from reflexion_graph.memory import ProposedRule, StoreMemory
from tests.memory.parts import WORDS, late, texts

USERS = ("ann", "bob")
WORDINGS = [f"Offer {drink}." for drink in ("tea", "milk", "juice", "water", "cider", "cocoa", "soda")]
NEXT_WEEK = date.today() + timedelta(days=7)
SEEDS = pytest.mark.parametrize("seed", range(20))


def empty():
    return StoreMemory(InMemoryStore(), embeddings=WORDS, min_similarity=-1)


def rules_of(memory):
    rules = (rule for user in (None, *USERS) for rule in memory.rules(None, user=user, counts=False))
    return sorted(rules, key=lambda rule: rule.id)


def shown(memory):
    return {user: sorted(texts(memory.brief("Hello", user=user).rules)) for user in (None, *USERS)}


def in_use(memory):
    return {rule.id for rule in rules_of(memory) if rule.state == "promoted"}


def change(memory, random, batch):
    """One thing that a user or a reviewer might do. What the memory refuses changes nothing."""
    text, user, ids = random.choice(WORDINGS), random.choice(USERS), [rule.id for rule in rules_of(memory)]
    random.shuffle(ids)
    old = ids[0] if ids and random.random() < 0.4 else None
    expires = NEXT_WEEK if random.random() < 0.15 else None
    proposed = ProposedRule(text, old, personal=random.random() < 0.2, expires=expires)
    actions = [
        lambda: memory.add(text, replaces=old, expires=expires, batch=batch),
        lambda: memory.record(late(proposed, user=user, trusted=False, batch=batch)),
        lambda: memory.record(late(proposed, user=user, trusted=False, batch=batch)),
        lambda: memory.record(late(proposed, trusted=True, batch=batch)),
    ]
    if len(ids) > 1:
        actions += [
            lambda: memory.approve(ids[0], batch=batch),
            lambda: random.choice([memory.reject, memory.retire])(ids[0], batch=batch),
            lambda: memory.edit(ids[0], text, batch=batch),
            lambda: memory.merge(ids[:2], text, batch=batch),
            lambda: memory.merge(ids[:2], f"Offer drink {batch}.", batch=batch),
        ]
    with suppress(ValueError):
        random.choice(actions)()


def history(seed):
    memory, random = empty(), Random(seed)
    for step in range(random.randint(4, 16)):
        change(memory, random, f"step-{step}")
    return memory, random


@SEEDS
def test_undoing_the_last_batch_shows_what_was_shown_before(seed):
    memory, random = history(seed)
    before = shown(memory)
    change(memory, random, "last")
    with suppress(ValueError):
        memory.undo("last")
    assert shown(memory) == before


@SEEDS
def test_erasing_a_rule_leaves_the_others_in_use_and_brings_none_back(seed):
    memory, random = history(seed)
    erased = random.choice(rules_of(memory))
    before = in_use(memory) - {erased.id}
    memory.forget(erased.id)
    assert before - set(erased.hides) <= in_use(memory) <= before
    assert memory.get(erased.id) == []


@SEEDS
def test_erasing_a_user_takes_all_of_their_own_rules_and_nobody_elses(seed):
    memory, _ = history(seed)
    before = shown(memory)
    memory.forget_user("ann")
    after = shown(memory)
    assert after["ann"] == after[None] == before[None]
    assert set(after["bob"]) >= set(before["bob"])  # His part of a merged rule may wait again.


@SEEDS
def test_what_a_stranger_says_changes_nothing_for_others(seed):
    memory, random = history(seed)
    before, old = shown(memory), random.choice(rules_of(memory)).id
    memory.record(late(ProposedRule(random.choice(WORDINGS), old), user="ann", trusted=False, wrong=[old]))
    assert shown(memory) | {"ann": None} == before | {"ann": None}


@SEEDS
def test_an_export_gives_the_same_memory(seed):
    (memory, _), copy, file = history(seed), empty(), io.StringIO()
    memory.export_lessons(file)
    file.seek(0)
    copy.import_lessons(file)
    assert (rules_of(copy), shown(copy)) == (rules_of(memory), shown(memory))
