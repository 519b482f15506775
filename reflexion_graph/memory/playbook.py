"""Rules and lessons that outlive the run, on any backend."""

import copy
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from itertools import chain
from types import EllipsisType
from typing import IO, Any, Self

from langchain_core.messages import BaseMessage
from langgraph.store.memory import InMemoryStore

from reflexion_graph.core.identity import user_id
from reflexion_graph.memory import erasure, exchange, handbook, in_use, listing, opening, recording, reviewing
from reflexion_graph.memory.backends import Backend
from reflexion_graph.memory.backends.chroma import ChromaBackend
from reflexion_graph.memory.backends.deadline import awaitable
from reflexion_graph.memory.backends.langgraph import StoreBackend
from reflexion_graph.memory.brief import Brief, Limits, Match, as_shown, brief_for, explained, size
from reflexion_graph.memory.checking import checked_name, checked_outcome, rule_of, tool_names
from reflexion_graph.memory.embedder import Embedder
from reflexion_graph.memory.errors import NamespaceError, StoreError
from reflexion_graph.memory.lessons import of_task, with_state
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.outcome import Outcome, Recorded
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import STATES, Change, Lesson, Rule, RuleState, digest, is_id, owner_of
from reflexion_graph.memory.replacing import bring_back_replaced, close, retire
from reflexion_graph.memory.undoing import batches, undo

Names = str | Sequence[str] | None
"""A namespace, or several from the general to the particular. `None` stands for the memory's own."""
User = str | int | None


class Playbook:
    """The methods that every memory shares. Threads and processes may call them at once.

    Create a `ChromaMemory` or a `StoreMemory`, not this class. Of several namespaces an agent reads all, and
    everything else acts on the last. An unknown id raises `ValueError`, and nothing is changed.
    """

    def __init__(
        self,
        backend: Backend,
        *,
        namespace: Names,
        embedder: Embedder,
        limits: Limits,
        frozen: bool = False,
        review: bool | None = None,
    ) -> None:
        self._backend = backend
        self.namespace = namespace
        self._embedder = embedder
        self._limits = limits
        self._frozen = frozen
        self._review = review

    def __repr__(self) -> str:
        frozen = ", frozen=True" if self._frozen else ""
        return f"{type(self).__name__}({str(self._backend)!r}, namespace={self.namespace!r}{frozen})"

    @property
    def learns(self) -> bool:
        """Whether what is remembered now can reach a later run."""
        return not self._frozen

    def with_namespace(self, namespace: str | Sequence[str]) -> Self:
        """The same memory, with another namespace as its own."""
        view = copy.copy(self)
        view.namespace = namespace
        return view

    def layers(self, namespace: Names = None) -> tuple[str, ...]:
        """The namespaces that a call would use."""
        namespace = self.namespace if namespace is None else namespace
        if namespace is None:
            raise NamespaceError(
                "This memory has no namespace of its own, so each call must name one. For a run, pass "
                'config={"configurable": {"reflexion": {"namespace": ...}}}.'
            )
        names = tuple(namespace) if isinstance(namespace, list | tuple) else (namespace,)
        if not names or not all(isinstance(name, str) for name in names):
            raise NamespaceError(f"A namespace is text, or a list of texts, not {namespace!r:.100}.")
        return tuple(reversed(dict.fromkeys(map(str, reversed(names)))))

    # What an agent calls.

    def brief(
        self,
        messages: str | Iterable[Any],
        namespace: Names = None,
        user: User = None,
        tools: Iterable[Any] = (),
        thread: str | None = None,
        keep: Iterable[str] = (),
    ) -> Brief:
        """The policy and the notes for the next reply to `messages`, by an agent with these tools.

        If the store is down, the rules that this process last read are used. With none, it raises.
        `keep` holds the ids of the notes that earlier turns were shown.
        """
        if isinstance(messages, Mapping | BaseMessage):
            raise TypeError(f"Give a list of messages, or text, not a {type(messages).__name__}.")
        layers, owner = self._whose(user, thread, namespace)
        return brief_for(messages, layers, owner, tool_names(tools), self._limits, set(keep))

    def recall(
        self,
        task: str,
        *,
        task_id: str | None = None,
        window: int = 3,
        user: User = None,
        namespace: Names = None,
    ) -> list[Lesson]:
        """The newest lessons of this task, proved ones first. With no `task_id`, its text names it."""
        if window < 1:
            return []
        return of_task(self._last(namespace), task, task_id, window, owner_of(user_id(user)))

    def record(self, outcome: Outcome, *, namespace: Names = None) -> Recorded:
        """Store what a trial or a piece of feedback left, and return what changed."""
        layers = self._layers(namespace)
        return Recorded() if self._frozen else recording.store(checked_outcome(outcome), layers, self._review)

    def remember(self, outcome: Outcome, *, namespace: Names = None) -> Lesson | None:
        """The same as `record`, but return only the lesson."""
        return self.record(outcome, namespace=namespace).lesson

    def has_verdict(self, outcome: Outcome, *, namespace: Names = None) -> bool:
        """Whether this feedback would change nothing, so that there is no need to reflect on it."""
        return recording.is_stored(checked_outcome(outcome), self._last(namespace))

    def as_shown(
        self,
        mark: Mapping[str, Any],
        *,
        user: User = None,
        thread: str | None = None,
        namespace: Names = None,
    ) -> list[Rule]:
        """The rules that a reply's mark names, in the wording that they had then."""
        return as_shown(*self._whose(user, thread, namespace), mark)

    # Reading.

    def rules(
        self,
        state: RuleState | None = "promoted",
        *,
        batch: str | None = None,
        flagged: bool = False,
        user: User = None,
        counts: bool = True,
        sources: bool = True,
        namespace: Names = None,
    ) -> list[Rule]:
        """The rules in use or in another state, oldest first. With `state=None`, all of them.

        With `user`, that user's own, and otherwise no user's. `counts=False` saves reading every run's use,
        and `sources=False` the words that each rule came from.
        """
        if state is not None and state not in STATES:
            raise ValueError(f"A rule's state is one of {', '.join(STATES)}, not {state!r}.")
        space, user = self._last(namespace), user_id(user)
        version = space.catch_up().version
        if batch is not None:
            found = {rule.id: rule for rule in batches(space).get(checked_name(batch) or "", [])}
        elif user is not None:
            found = space.find(Rule, "user", [digest(user)])
        elif flagged:
            found = listing.perhaps_flagged(space, counts=counts)
        elif state in ("promoted", "expired"):
            found = listing.promoted(space, version)
        else:
            found = space.find(Rule, state and "state", [str(state)])
        rules = [rule for rule in found.values() if rule.user == user and not rule.question]
        rules.sort(key=lambda rule: (rule.created, rule.revision))
        rules = listing.in_full(space, rules, counts=counts, sources=sources)
        return [rule for rule in rules if state in (None, rule.state) and (rule.flag or not flagged)]

    def own_rules(
        self, *, user: User = None, thread: str | None = None, namespace: Names = None
    ) -> list[Rule]:
        """All that serves this user or thread alone: personal rules, and their wording of those that wait."""
        layers, owner = self._whose(user, thread, namespace)
        own = [rule for layer in layers for rule in in_use.own_rules(layer, owner)] if owner else []
        return [rule for rule in own if not rule.has_expired()]

    def get(self, *ids: str, counts: bool = True, namespace: Names = None) -> list[Rule]:
        """The rules with these ids, in any state. Unknown ids are left out."""
        space = self._current(namespace)
        return listing.in_full(space, list(space.get(Rule, filter(is_id, ids)).values()), counts=counts)

    def questions(self, *, namespace: Names = None) -> list[Rule]:
        """What the agent could not answer, most often asked first. A rule that replaces one answers it."""
        space = self._current(namespace)
        asked = [each for each in space.find(Rule, "state", ["question"]).values() if each.state == "pending"]
        return listing.in_full(space, sorted(asked, key=lambda q: (-q.repeats, q.created)), counts=False)

    def conflicts(self, *ids: str, namespace: Names = None) -> dict[str, list[Rule]]:
        """For each of these rules that seems to contradict others in use, those others."""
        space, rules = self._last(namespace), self.get(*ids, counts=False, namespace=namespace)
        disputed = [rule for rule in rules if rule.state == "promoted" and rule.conflicts]
        return {rule.id: list(space.get(Rule, rule.conflicts).values()) for rule in disputed}

    def history(self, id: str, *, namespace: Names = None) -> list[Change]:  # noqa: A002
        """What happened to a rule, oldest first, with all its wordings and those merged into it."""
        [rule] = Plan(self._last(namespace)).known([id])
        return listing.history_of(self._last(namespace), rule.id)

    def batches(self, *, namespace: Names = None) -> dict[str, list[Rule]]:
        """Each batch that can be undone, oldest first, with the rules that it added or reviewed."""
        return batches(self._current(namespace))

    def explain(
        self,
        messages: str | Iterable[Any],
        *,
        tools: Iterable[Any] = (),
        user: User = None,
        thread: str | None = None,
        namespace: Names = None,
    ) -> list[Match]:
        """The rules that an agent would be shown, then the nearest that it would not, and why."""
        return explained(self.brief(messages, namespace, user, tools, thread))

    def similar(
        self,
        text: str,
        *,
        limit: int = 10,
        user: User = None,
        thread: str | None = None,
        namespace: Names = None,
    ) -> list[Rule]:
        """The rules in use, those that wait and this user's own that are most like `text`, best first."""
        return listing.similar(*self._whose(user, thread, namespace), text, limit)

    def related(self, text: str, *, limit: int = 3, namespace: Names = None) -> list[Rule]:
        """The rules in use that are on the same subject as `text`, best first. There may be none."""
        return listing.related(self._layers(namespace), text, limit)

    def policy_size(self, *, namespace: Names = None) -> tuple[int, int]:
        """The tokens that the policy in force takes, and its budget."""
        budget = self._limits.policy_tokens
        rules = chain(*(in_use.shared_rules(layer, budget).policy for layer in self._layers(namespace)))
        return sum(size(rule) for rule in rules if rule.is_in_force() and not rule.pinned), budget

    def lessons(self, *, namespace: Names = None) -> list[Lesson]:
        """Every lesson, oldest first."""
        space = self._current(namespace)
        return with_state(space, space.find(Lesson).values())

    def search(self, query: str, *, limit: int = 10, namespace: Names = None) -> list[Lesson]:
        """Lessons that hold every word of `query`, then those whose rules it would be shown."""
        if not query.strip() or limit < 1:
            raise ValueError("A search needs a query, and a limit of at least 1.")
        lessons, words = self.lessons(namespace=namespace), query.casefold().split()
        shown = {rule.id for rule in self.brief(query, namespace).note_rules}
        found = [
            each for each in lessons if all(word in f"{each.text} {each.task}".casefold() for word in words)
        ]
        found += [each for each in lessons if each not in found and not shown.isdisjoint(each.learned)]
        return found[:limit]

    def namespaces(self) -> list[str]:
        """The namespaces that this folder, server or store holds."""
        return opening.namespaces(self._backend)

    # What a person changes.

    def add(
        self,
        text: str,
        *,
        task: str = "",
        pinned: bool = False,
        replaces: str | None = None,
        user: User = None,
        starts: date | None = None,
        expires: date | None = None,
        tools: Iterable[Any] = (),
        forbid: str | None = None,
        file: str | None = None,
        by: str | None = None,
        batch: str | None = None,
        namespace: Names = None,
    ) -> str:
        """Put a person's rule into use, and return its id. If it seems to contradict another, it is flagged.

        Args:
            text: The rule.
            task: A message that needs it. It helps to pick the rule when not all fit.
            pinned: Show it even when the policy is over its budget.
            replaces: The id of a rule that it takes the place of, or of an open question that it answers.
            user: The one user whom it serves.
            starts: The first day in force, or an aware datetime.
            expires: The last day in force, or an aware datetime.
            tools: The tools that it is about.
            forbid: A regular expression that a reply, or a call to those tools, must not match.
            file: The handbook that it comes from.
            by: The name that the history records.
            batch: A name under which `undo` takes it back.
        """
        rule = {"text": text, "task": task, "pinned": pinned, "replaces": replaces, "user": user}
        rule |= {"starts": starts, "expires": expires, "tools": tools, "forbid": forbid, "file": file}
        return self.add_all([rule], by=by, batch=batch, namespace=namespace)[0]

    def add_all(
        self,
        rules: Iterable[Mapping[str, Any]],
        *,
        by: str | None = None,
        batch: str | None = None,
        namespace: Names = None,
    ) -> list[str]:
        """Add rules, each given as the keywords of `add`. A bad one stops all of them."""
        typed = [rule_of(keywords) for keywords in rules]
        with self._changing(by, batch, namespace) as plan:
            return reviewing.add(plan, typed, self._layers(namespace)[:-1])

    def approve(
        self, *ids: str, by: str | None = None, batch: str | None = None, namespace: Names = None
    ) -> None:
        """Put rules into use as policy, clear their flags, and carry out their replacements."""
        with self._changing(by, batch, namespace) as plan:
            reviewing.approve(plan, ids)

    def reject(
        self, *ids: str, by: str | None = None, batch: str | None = None, namespace: Names = None
    ) -> None:
        """Take rules out of use, and keep them from being learned again. What they replaced comes back."""
        with self._changing(by, batch, namespace) as plan:
            rules = plan.known(ids)
            for rule in rules:
                bring_back_replaced(plan, rule)
            for rule in rules:
                close(plan, rule, "rejected")

    def retire(
        self, *ids: str, by: str | None = None, batch: str | None = None, namespace: Names = None
    ) -> None:
        """Take rules out of use. They may be learned again, and what they replaced stays replaced."""
        with self._changing(by, batch, namespace) as plan:
            for rule in plan.known(ids):
                retire(plan, rule)

    def pin(
        self, *ids: str, by: str | None = None, batch: str | None = None, namespace: Names = None
    ) -> None:
        """Approve rules, and show them even when the policy is over its budget."""
        with self._changing(by, batch, namespace) as plan:
            reviewing.approve(plan, ids, pin=True)

    def unpin(
        self, *ids: str, by: str | None = None, batch: str | None = None, namespace: Names = None
    ) -> None:
        with self._changing(by, batch, namespace) as plan:
            for rule in plan.known(ids):
                plan.change(rule.id, "unpinned", pinned=False)

    def edit(
        self,
        id: str,  # noqa: A002
        text: str | None = None,
        *,
        starts: date | EllipsisType | None = ...,
        expires: date | EllipsisType | None = ...,
        tools: Iterable[Any] | EllipsisType = ...,
        forbid: str | EllipsisType | None = ...,
        by: str | None = None,
        batch: str | None = None,
        namespace: Names = None,
    ) -> None:
        """Change what is given. `None` clears a date or a pattern. The id, the record and the state stay."""
        given = {"starts": starts, "expires": expires, "tools": tools, "forbid": forbid}
        given["text"] = ... if text is None else text
        with self._changing(by, batch, namespace) as plan:
            reviewing.edit(plan, id, {name: each for name, each in given.items() if each is not ...})

    def merge(
        self,
        ids: Sequence[str],
        text: str,
        *,
        by: str | None = None,
        batch: str | None = None,
        namespace: Names = None,
    ) -> Rule:
        """Replace rules by one that a model wrote, unless that was rejected. It is pending if they are."""
        with self._changing(by, batch, namespace) as plan:
            key = reviewing.merge(plan, ids, text)
        return self.get(key, counts=False, namespace=namespace)[0]

    def undo(self, batch: str, *, by: str | None = None, namespace: Names = None) -> list[Rule]:
        """Take back a batch's changes, lessons and credits, and return the rules whose state changed."""
        return undo(Plan(self._writable(namespace), by), batch, self._layers(namespace))

    def forget(
        self,
        *ids: str,
        by: str | None = None,
        user: User = None,
        thread: str | None = None,
        namespace: Names = None,
    ) -> int:
        """Erase rules with their lessons, or lessons with their rules, and return how many ids were known.

        With `user` or `thread`, only their own part goes: a rule that others also said, or that a person
        approved, stays. Nothing is kept of an erasure but its time, so `by` is not recorded.
        """
        if not all(isinstance(key, str) for key in ids):
            raise TypeError("An id is text. For a list of them, write `forget(*ids)`.")
        if user is not None and not ids:
            raise ValueError("Name the rules to forget. To erase all of a user's, call `forget_user`.")
        _, owner = self._whose(user, thread, namespace)
        space, keys = self._writable(namespace), list(filter(is_id, ids))
        return erasure.forget(space, keys) if owner is None else erasure.forget_own(space, keys, owner)

    def forget_user(self, user: str | int, *, by: str | None = None, namespace: Names = None) -> int:
        """Erase a user's own rules and all their words, in every layer. Return how many rules went.

        A rule that a person stands behind stays, without its source.
        """
        self._writable(namespace)
        if (owner := owner_of(user_id(user))) is None:
            raise ValueError("Name the user to forget.")
        return sum(erasure.forget_user(layer, owner) for layer in self._layers(namespace))

    def forget_namespace(self, namespace: str | None = None) -> None:
        """Erase a namespace with all that it holds."""
        erasure.forget_namespace(self._writable(namespace))

    # Moving.

    def export_lessons(self, file: str | os.PathLike[str] | IO[str], *, namespace: Names = None) -> int:
        """Write everything as JSON Lines, users' words included. Return how many rules and lessons."""
        return exchange.export(self._last(namespace), file)

    def import_lessons(
        self, file: exchange.File, *, by: str | None = None, batch: str | None = None, namespace: Names = None
    ) -> int:
        """Merge in an export or a list of rules, and return how many it held. A bad line stops all of it."""
        return exchange.import_(self._writable(namespace), file, by, batch)

    def export_markdown(self, path: str | os.PathLike[str] | None = None, *, namespace: Names = None) -> str:
        """The rules in use as a list, pinned ones first. In `path`, only our own lines change."""
        return handbook.export(self._last(namespace), path)

    def import_markdown(
        self,
        file: handbook.File,
        *,
        sync: bool = False,
        dry_run: bool = False,
        by: str | None = None,
        batch: str | None = None,
        namespace: Names = None,
    ) -> handbook.Difference:
        """Add a handbook's new rules. With `sync`, also change and retire those from it, to match it."""
        space = self._last(namespace) if dry_run else self._writable(namespace)
        return handbook.import_(space, file, sync=sync, dry_run=dry_run, batch=batch, by=by)

    def copy(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        namespace: Names = None,
        pending: bool = False,
        frozen: bool = False,
        rules_only: bool = False,
    ) -> "Playbook":
        """These namespaces with this memory's settings, in process or in the folder `path`, to try things on.

        With `pending`, the pending rules are approved in the copy. `rules_only` leaves out lessons, counts,
        feedback, open questions and the rules of single users.
        """
        names = self.layers(namespace)
        copied = Playbook(
            StoreBackend(InMemoryStore()) if path is None else ChromaBackend.at(path),
            namespace=names[0] if len(names) == 1 else list(names),
            embedder=self._embedder,
            limits=self._limits,
            review=self._review,
        )
        for source, target in zip(self._layers(names), copied._layers(names), strict=True):
            exchange.copy(source, target, rules_only=rules_only)
            waiting = target.find(Rule, "state", ["pending"]) if pending else {}
            copied.approve(*waiting, namespace=target.name)
        copied._frozen = frozen
        return copied

    # Each twin runs its method on a thread of its own, so a sick store cannot fill asyncio's executor.
    abrief = awaitable(brief)
    arecall = awaitable(recall)
    arecord = awaitable(record)
    aremember = awaitable(remember)
    aas_shown = awaitable(as_shown)
    arules = awaitable(rules)
    aown_rules = awaitable(own_rules)
    aget = awaitable(get)
    aquestions = awaitable(questions)
    aconflicts = awaitable(conflicts)
    ahistory = awaitable(history)
    abatches = awaitable(batches)
    aexplain = awaitable(explain)
    asimilar = awaitable(similar)
    arelated = awaitable(related)
    alessons = awaitable(lessons)
    asearch = awaitable(search)
    anamespaces = awaitable(namespaces)
    aadd = awaitable(add)
    aadd_all = awaitable(add_all)
    aapprove = awaitable(approve)
    areject = awaitable(reject)
    aretire = awaitable(retire)
    apin = awaitable(pin)
    aunpin = awaitable(unpin)
    aedit = awaitable(edit)
    amerge = awaitable(merge)
    aundo = awaitable(undo)
    aforget = awaitable(forget)
    aforget_user = awaitable(forget_user)
    aforget_namespace = awaitable(forget_namespace)

    def _layers(self, namespace: Names) -> list[Namespace]:
        names = self.layers(namespace)
        return [opening.open_namespace(self._backend, name, self._embedder, self._frozen) for name in names]

    def _last(self, namespace: Names) -> Namespace:
        return self._layers(self.layers(namespace)[-1])[0]

    def _current(self, namespace: Names) -> Namespace:
        space = self._last(namespace)
        space.catch_up()
        return space

    def _writable(self, namespace: Names) -> Namespace:
        if self._frozen:
            raise StoreError("This memory is frozen. Open it without `frozen=True` to change it.")
        return self._last(namespace)

    def _whose(self, user: User, thread: str | None, namespace: Names) -> tuple[list[Namespace], str | None]:
        return self._layers(namespace), owner_of(user_id(user), thread)

    @contextmanager
    def _changing(self, by: str | None, batch: str | None, namespace: Names) -> Iterator[Plan]:
        """A plan that is saved at the end, unless something is raised."""
        plan = Plan(self._writable(namespace), by, batch)
        yield plan
        plan.save()
