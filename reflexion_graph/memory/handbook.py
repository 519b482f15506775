"""Importing a handbook into a memory, keeping the two in step, and exporting the rules as Markdown."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import IO, Any

from reflexion_graph.memory import erasure, exchange, history, replacing, reviewing
from reflexion_graph.memory.checking import rule_of
from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.markdown.blocks import Skipped
from reflexion_graph.memory.markdown.reading import Entry, read
from reflexion_graph.memory.markdown.syntax import LARGEST_FILE, START, Settings
from reflexion_graph.memory.markdown.writing import Section, as_item
from reflexion_graph.memory.namespace import Namespace
from reflexion_graph.memory.plan import Plan
from reflexion_graph.memory.records import Rule
from reflexion_graph.memory.wording import wording_key
from reflexion_graph.runtime.decoding import read_text

File = str | os.PathLike[str] | IO[bytes]

_SAME_LINE = 0.6
"""A new line with this share of words in common with one that has gone is an edit of it."""


@dataclass(kw_only=True, eq=False)
class Difference(list[str]):
    """What an import did, or would do. As a list, it holds the ids of the rules that it put into use."""

    file: str | None
    batch: str
    added: list[Rule] = field(default_factory=list)
    changed: list[tuple[Rule, Rule]] = field(default_factory=list)
    """Each rule as it was, and as it is now."""
    removed: list[Rule] = field(default_factory=list)
    unchanged: list[Rule] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def settings_of(rule: Rule) -> dict[str, Any]:
    """A pattern that no person approved is left out, since an import would approve it."""
    settings = {name: getattr(rule, name) for name in Settings.model_fields}
    return _those_set(settings if rule.pattern_approved else settings | {"forbid": None})


def export(namespace: Namespace, path: str | os.PathLike[str] | None) -> str:
    rules = sorted(_in_use(namespace), key=lambda rule: not rule.pinned)
    items = {rule.id: as_item(rule.text, settings_of(rule)) for rule in rules}
    if path is not None:
        _update(Path(path), Plan(namespace), rules, items)
    return "".join(items.values())


def _update(path: Path, plan: Plan, rules: Sequence[Rule], items: Mapping[str, str]) -> None:
    """Only a line that this memory knows is changed. Any other was typed, or exported by a teammate."""
    section = Section(path)
    forgotten = erasure.forgotten(plan.namespace, section.items.values())
    if not rules and not forgotten and not plan.namespace.find(Rule):
        raise exchange.nothing_to_export(plan.namespace, path)

    # A file that is its own handbook need not say everything twice.
    said = set(map(wording_key, section.other_texts()))
    unwritten = {
        rule.id: items[rule.id] for rule in rules if settings_of(rule) or wording_key(rule.text) not in said
    }
    plan.load_wordings(map(wording_key, section.items.values()))
    changed = {}
    for item, text in section.items.items():
        rule = plan.worded(Rule(id="", text=text))
        if rule and rule.state == "undone" and rule.file == _name_of(path):
            continue  # To undo an import leaves its file as it was.
        if rule and _was_in_use(plan, rule):
            changed[item] = unwritten.pop(rule.id, "")
        elif text in forgotten:
            changed[item] = ""
    section.write(changed, list(unwritten.values()))


def import_(
    namespace: Namespace, file: File, *, sync: bool, dry_run: bool, batch: str | None, by: str | None
) -> Difference:
    name = _name_of(file)
    if sync and name is None:
        raise ValueError("To sync, give a file with a name. The name says which rules came from it.")
    document = read_text(file, LARGEST_FILE)
    entries, skipped = read(document)
    if not entries and START not in document:
        raise FormatError('There is no rule in this file. Start each rule\'s line with "- ".')

    batch = batch or f"import-{datetime.now():%Y%m%d-%H%M%S-%f}"
    difference = Difference(file=name, batch=batch, skipped=skipped)
    # A plain list that sets nothing may have been typed, and then says nothing of settings.
    states_settings = START in document or any(entry.settings for entry in entries)
    plan = Plan(namespace, by, batch)
    _Import(plan, difference, sync=sync, states_settings=states_settings).take(entries)
    if dry_run:
        difference.clear()
    else:
        plan.save()
    return difference


@dataclass
class _Import:
    """Plans the changes that a file asks for, and notes each in the difference."""

    plan: Plan
    difference: Difference
    sync: bool
    states_settings: bool

    def take(self, entries: Sequence[Entry]) -> None:
        entries = self._distinct(entries)
        repeats = Counter(wording_key(entry.text) for entry in entries)
        self.plan.load_wordings(repeats)
        forgotten = erasure.forgotten(self.plan.namespace, (each.text for each in entries if each.exported))
        in_use = _in_use(self.plan.namespace) if self.sync else []
        gone = {rule.id: rule for rule in in_use if rule.file == self.difference.file}
        new = []
        for entry in entries:
            with _line_named(entry):
                typed = rule_of({"text": entry.text, **_those_set(entry.settings)})
            # Where entries have the same words, their days tell them apart.
            is_repeated = repeats[wording_key(entry.text)] > 1
            rule = self.plan.worded(typed if is_repeated else Rule(id="", text=entry.text))
            if rule:
                gone.pop(rule.id, None)
            if rule is None and entry.text in forgotten:
                self._skip(entry, "erased since")
            elif rule and (reason := self._overruled(rule, entry)):
                self._skip(entry, reason)
            elif rule and rule.state == "promoted":
                self._keep(rule, entry)
            else:
                new.append(entry)

        self.plan.load(gone)
        earlier = _earlier_versions(new, list(gone.values()))
        for entry in new:
            if entry.line in earlier:
                self._change(gone.pop(earlier[entry.line]), entry)
            else:
                self.difference.added.append(self._add(entry.text, entry.settings))
        # Last, since a long write comes in parts, and no agent may answer with neither old nor new.
        for rule in gone.values():
            self.difference.removed.append(rule)
            self._retire(rule.id)
        self.difference.skipped.sort(key=lambda part: part.line)

    def _distinct(self, entries: Sequence[Entry]) -> list[Entry]:
        distinct: dict[tuple[str, object], Entry] = {}
        for entry in entries:
            key = wording_key(entry.text), entry.settings.get("starts")
            if first := distinct.get(key):
                self._skip(entry, f"the same as line {first.line}")
                distinct[key] = replace(first, settings=first.settings | entry.settings)
            else:
                distinct[key] = entry
        return list(distinct.values())

    def _overruled(self, rule: Rule, entry: Entry) -> str | None:
        """Why the line stays out of use. A file takes back what a file did, but no other decision."""
        if wording_key(rule.text) != wording_key(entry.text):
            return f"edited since, in rule {rule.id}"
        source = self._last_file(rule.id)
        # A typed line may have moved from another file. An exported one is only a copy.
        may_restore = source is not None and (source == self.difference.file or not entry.exported)
        match rule.state:
            case "pending" if entry.exported and _was_in_use(self.plan, rule):
                return f"waits for review again, as rule {rule.id}"
            case "promoted" | "pending":
                return None
            case "undone" if may_restore:
                return None
            # A sync clears the `file` of a rule that it retires, and a person does not.
            case "retired" if may_restore and self.sync and rule.file is None:
                return None
            case "replaced":
                is_by_this_file = self._last_file(rule.replaced_by or "") == self.difference.file
                return None if self.sync and is_by_this_file else f"replaced by rule {rule.replaced_by}"
        return f"{rule.state} since, as rule {rule.id}"

    def _last_file(self, key: str) -> str | None:
        files = (change.fields.get("file") for change in reversed(self.plan.changes(key)))
        return next(filter(None, files), None)

    def _keep(self, rule: Rule, entry: Entry) -> None:
        wanted = self._settings(entry, rule)
        if wanted != settings_of(rule) and self.sync:
            self._change(rule, entry)
        elif rule.has_expired():
            self._skip(entry, f"expired, as rule {rule.id}")
        elif wanted != settings_of(rule):
            self._skip(entry, f"in use as rule {rule.id}, whose settings only a sync changes")
        else:
            self.difference.unchanged.append(rule)

    def _change(self, old: Rule, entry: Entry) -> None:
        """Give a rule the line's settings and, by replacing it, the line's words."""
        wanted = self._settings(entry, old)
        is_reworded = wording_key(old.text) != wording_key(entry.text)
        with _line_named(entry):
            rule = self._add(entry.text, wanted | {"replaces": old.id}) if is_reworded else old
            # A replacement inherits settings, which its line may have dropped.
            present = dict(Settings(**settings_of(rule)))
            if changes := {name: value for name, value in Settings(**wanted) if value != present[name]}:
                reviewing.edit(self.plan, rule.id, changes)
        self.difference.changed.append((old, self.plan.known([rule.id])[0]))
        # One with dates leaves the old rule in use for the other days, but that line has gone too.
        if is_reworded:
            self._retire(old.id)

    def _add(self, text: str, keywords: Mapping[str, Any]) -> Rule:
        typed = rule_of({"text": text, "file": self.difference.file, **_those_set(keywords)})
        self.difference.extend(reviewing.add(self.plan, [typed]))
        return self.plan.known(self.difference[-1:])[0]

    def _retire(self, key: str) -> None:
        [rule] = self.plan.known([key])
        if rule.state == "promoted":
            replacing.retire(self.plan, rule)
            self.plan.change(key, "edited", file=None)

    def _settings(self, entry: Entry, rule: Rule) -> dict[str, Any]:
        """An export has all the settings of its rules. A typed line changes only those that it names."""
        if self.sync and entry.exported and self.states_settings and rule.file == self.difference.file:
            return _those_set(entry.settings)
        return _those_set(settings_of(rule) | entry.settings)

    def _skip(self, entry: Entry, reason: str) -> None:
        self.difference.skipped.append(Skipped(entry.line, entry.text, reason))


def _in_use(namespace: Namespace) -> list[Rule]:
    """Those that serve everyone, oldest first."""
    promoted = namespace.find(Rule, "state", ["promoted"]).values()
    rules = [rule for rule in promoted if rule.user is None and not rule.has_expired()]
    return sorted(rules, key=lambda rule: (rule.created, rule.revision))


def _was_in_use(plan: Plan, rule: Rule) -> bool:
    return rule.policy or history.was_in_use(plan.changes(rule.id))


@contextmanager
def _line_named(entry: Entry) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FormatError(f"Line {entry.line}: {error}") from None


def _earlier_versions(entries: Sequence[Entry], gone: Sequence[Rule]) -> dict[int, str]:
    """For each line that was edited, the id of the rule that it was."""
    texts = [entry.text for entry in entries] + [rule.text for rule in gone]
    words = {text: set(re.findall(r"[a-z0-9]+|\w", text.lower())) for text in texts}
    pairs = []
    for entry in entries:
        for rule in gone:
            new, old = words[entry.text], words[rule.text]
            share = 2 * len(new & old) / (len(new) + len(old) or 1)
            if share >= _SAME_LINE:
                pairs.append((share, entry.line, rule.id))
    earlier: dict[int, str] = {}
    taken = set()
    for _, line, key in sorted(pairs, key=lambda pair: -pair[0]):
        if line not in earlier and key not in taken:
            earlier[line] = key
            taken.add(key)
    return earlier


def _name_of(file: File) -> str | None:
    """A path is named from its repository's root, so that every checkout gives the same name."""
    given = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    if not isinstance(given, str | os.PathLike) or given == "<stdin>":
        return None
    if given is not file and not hasattr(file, "raw"):  # An upload has no path on this machine.
        return os.fspath(given)
    path = Path(given).resolve()
    root = next((folder for folder in path.parents if (folder / ".git").exists()), Path.cwd())
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _those_set(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value}
