"""Importing a handbook into a memory, keeping the two in step, and exporting the rules as Markdown."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from reflexion_graph.memory.errors import FormatError
from reflexion_graph.memory.markdown.reading import Entry, Skipped, read
from reflexion_graph.memory.markdown.syntax import LARGEST_FILE, START
from reflexion_graph.memory.markdown.writing import Section, as_item
from reflexion_graph.memory.records import Rule
from reflexion_graph.memory.reviewing import checked_fields
from reflexion_graph.memory.wording import wording_key
from reflexion_graph.runtime.decoding import read_text

if TYPE_CHECKING:
    from reflexion_graph.memory.playbook import Playbook

File = str | os.PathLike[str] | IO[bytes]

_SAME_LINE = 0.6
"""A new line with this share of words in common with one that has gone is an edit of it."""


@dataclass(kw_only=True, eq=False)
class Difference(list[str]):
    """What an import did, or would do. As a list, it holds the ids of the rules that it put into use."""

    file: str | None
    batch: str
    added: list[Entry] = field(default_factory=list)
    changed: list[tuple[Rule, Entry]] = field(default_factory=list)
    """Each rule as it was, and as it is now."""
    removed: list[Rule] = field(default_factory=list)
    unchanged: list[Rule] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)


def settings_of(rule: Rule) -> dict[str, Any]:
    """A pattern that no person approved is left out, since an import would approve it."""
    forbid = rule.forbid if rule.pattern_approved else None
    return _those_set(
        {
            "pinned": rule.pinned,
            "tools": rule.tools,
            "forbid": forbid,
            "starts": rule.starts,
            "expires": rule.expires,
        }
    )


def export(memory: "Playbook", path: str | os.PathLike[str] | None) -> str:
    rules = sorted(memory.rules(counts=False), key=lambda rule: not rule.pinned)
    items = {rule.id: as_item(rule.text, settings_of(rule)) for rule in rules}
    if path is not None:
        _update(Path(path), memory, rules, items)
    return "".join(items.values())


def _update(path: Path, memory: "Playbook", rules: Sequence[Rule], items: Mapping[str, str]) -> None:
    """Only a line that this memory knows is changed. Any other was typed, or exported by a teammate."""
    section = Section(path)
    known = memory.worded(section.items.values())
    forgotten = memory.forgotten(section.items.values())
    if not rules and not forgotten and not memory.rules(None, counts=False):
        names = ", ".join(map(repr, memory.namespaces())) or "none"
        raise ValueError(f"There is no rule to export. Namespaces here: {names}.")

    # A file that is its own handbook need not say everything twice.
    said = set(map(wording_key, section.other_texts()))
    unwritten = {
        rule.id: items[rule.id] for rule in rules if settings_of(rule) or wording_key(rule.text) not in said
    }
    changed = {}
    for item, text in section.items.items():
        rule = known.get(text)
        if rule and rule.state == "undone" and rule.file == _name_of(path):
            continue  # To undo an import leaves its file as it was.
        if rule and _was_in_use(memory, rule):
            changed[item] = unwritten.pop(rule.id, "")
        elif text in forgotten:
            changed[item] = ""
    section.write(changed, list(unwritten.values()))


def import_(
    memory: "Playbook", file: File, *, sync: bool, dry_run: bool, batch: str | None, by: str | None
) -> Difference:
    name = _name_of(file)
    if sync and name is None:
        raise ValueError("To sync, give a file with a name. The name says which rules came from it.")
    document = read_text(file, LARGEST_FILE)
    entries, skipped = read(document)
    if not entries and START not in document:
        raise FormatError('There is no rule in this file. Start each rule\'s line with "- ".')

    difference = Difference(
        file=name, batch=batch or f"import-{datetime.now():%Y%m%d-%H%M%S-%f}", skipped=skipped
    )
    # A plain list that sets nothing may have been typed, and then says nothing of settings.
    states_settings = START in document or any(entry.settings for entry in entries)
    _Comparison(memory, difference, sync=sync, states_settings=states_settings).compare(entries)
    for entry in (*difference.added, *(entry for _, entry in difference.changed)):
        try:
            checked_fields(entry.settings)
        except ValueError as error:
            raise FormatError(f"Line {entry.line}: {error}") from None
    if not dry_run:
        _apply(memory, difference, by)
    return difference


@dataclass
class _Comparison:
    """Fills in the difference between a file and the memory, and changes neither."""

    memory: "Playbook"
    difference: Difference
    sync: bool
    states_settings: bool

    def compare(self, entries: Sequence[Entry]) -> None:
        entries = self._distinct(entries)
        known = self._known(entries)
        forgotten = self.memory.forgotten(entry.text for entry in entries if entry.exported)
        new = []
        for entry, rule in zip(entries, known, strict=True):
            if rule is None and entry.text in forgotten:
                self._skip(entry, "erased since")
            elif rule and (reason := self._overruled(rule, entry)):
                self._skip(entry, reason)
            elif rule and rule.state == "promoted":
                self._compare_settings(rule, entry)
            else:
                new.append(entry)

        in_file = {rule.id for rule in known if rule}
        in_use = self.memory.rules(counts=False) if self.sync else []
        gone = [rule for rule in in_use if rule.file == self.difference.file and rule.id not in in_file]
        earlier = _earlier_versions(new, gone)
        for entry in new:
            if old := earlier.get(entry.text):
                self.difference.changed.append((old, self._with_settings(entry, old)))
            else:
                self.difference.added.append(replace(entry, settings=_those_set(entry.settings)))
        self.difference.removed = [rule for rule in gone if rule not in earlier.values()]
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

    def _known(self, entries: Sequence[Entry]) -> list[Rule | None]:
        """The rule for each entry. Where entries have the same words, their days tell them apart."""
        known = self.memory.worded(entry.text for entry in entries)
        repeats = Counter(wording_key(entry.text) for entry in entries)
        rules = []
        for entry in entries:
            if repeats[wording_key(entry.text)] > 1:
                starts, expires = entry.settings.get("starts"), entry.settings.get("expires")
                rules.append(self.memory.worded([entry.text], starts=starts, expires=expires).get(entry.text))
            else:
                rules.append(known.get(entry.text))
        return rules

    def _overruled(self, rule: Rule, entry: Entry) -> str | None:
        """Why the line stays out of use. A file takes back what a file did, but no other decision."""
        if wording_key(rule.text) != wording_key(entry.text):
            return f"edited since, in rule {rule.id}"
        match rule.state:
            case "promoted":
                return None
            case "pending":
                is_stale = entry.exported and _was_in_use(self.memory, rule)
                return f"waits for review again, as rule {rule.id}" if is_stale else None
            case "undone" if self._may_restore(rule.file, entry):
                return None
            case "retired" if self.sync and self._may_restore(self._former_file(rule), entry):
                return None
            case "replaced":
                for newer in self.memory.get(rule.replaced_by or "", counts=False):
                    if self.sync and (newer.file or self._former_file(newer)) == self.difference.file:
                        return None
                return f"replaced by rule {rule.replaced_by}"
        return f"{rule.state} since, as rule {rule.id}"

    def _may_restore(self, source: str | None, entry: Entry) -> bool:
        """A typed line may have moved from another file. An exported one is only a copy."""
        return source is not None and (source == self.difference.file or not entry.exported)

    def _former_file(self, rule: Rule) -> str | None:
        """The file whose sync removed the rule. A rule that a person retired still has its `file`."""
        if rule.file is not None:
            return None
        files = (change.fields.get("file") for change in reversed(self.memory.history(rule.id)))
        return next(filter(None, files), None)

    def _compare_settings(self, rule: Rule, entry: Entry) -> None:
        wanted = self._with_settings(entry, rule)
        if wanted.settings != settings_of(rule) and self.sync:
            self.difference.changed.append((rule, wanted))
        elif rule.has_expired():
            self._skip(entry, f"expired, as rule {rule.id}")
        elif _those_set(settings_of(rule) | entry.settings) != settings_of(rule):
            self._skip(entry, f"in use as rule {rule.id}, whose settings only a sync changes")
        else:
            self.difference.unchanged.append(rule)

    def _with_settings(self, entry: Entry, rule: Rule) -> Entry:
        """An export has all the settings of its rules. A typed line changes only those that it names."""
        is_complete = entry.exported and self.states_settings and rule.file == self.difference.file
        kept = {} if is_complete else settings_of(rule)
        return replace(entry, settings=_those_set(kept | entry.settings))

    def _skip(self, entry: Entry, reason: str) -> None:
        self.difference.skipped.append(Skipped(entry.line, entry.text, reason))


def _apply(memory: "Playbook", difference: Difference, by: str | None) -> None:
    """New rules go in before old ones go out, so that no agent answers with neither."""
    made: dict[str, Any] = {"by": by, "batch": difference.batch}
    reworded = [
        (old, new) for old, new in difference.changed if wording_key(old.text) != wording_key(new.text)
    ]
    replaces = {entry.text: old.id for old, entry in reworded}
    entries = sorted([*difference.added, *(entry for _, entry in reworded)], key=lambda entry: entry.line)
    rules = [
        {"text": entry.text, "file": difference.file, "replaces": replaces.get(entry.text), **entry.settings}
        for entry in entries
    ]
    if rules:
        difference.extend(memory.add_all(rules, **made))

    # A replacement inherits settings, which its line may have dropped.
    current = memory.worded(entry.text for _, entry in difference.changed)
    for _, entry in difference.changed:
        _set_settings(memory, current[entry.text], entry.settings, made)

    # A replacement with dates leaves the old rule in use for the other days, but that line has gone too.
    leftover = [rule for rule in memory.get(*replaces.values(), counts=False) if rule.state == "promoted"]
    if removed := [rule.id for rule in (*difference.removed, *leftover)]:
        memory.retire(*removed, **made)
    for key in removed:
        memory.edit(key, file=None, **made)


def _set_settings(memory: "Playbook", rule: Rule, wanted: Mapping[str, Any], made: Mapping[str, Any]) -> None:
    present = settings_of(rule)
    changes: dict[str, Any] = {
        name: wanted.get(name) for name in {*present, *wanted} if present.get(name) != wanted.get(name)
    }
    if "pinned" in changes:
        (memory.pin if changes.pop("pinned") else memory.unpin)(rule.id, **made)
    if changes:
        memory.edit(rule.id, **changes, **made)


def _was_in_use(memory: "Playbook", rule: Rule) -> bool:
    if rule.state == "promoted" or rule.policy:
        return True
    return any(change.fields.get("state") == "promoted" for change in memory.history(rule.id))


def _earlier_versions(entries: Sequence[Entry], gone: Sequence[Rule]) -> dict[str, Rule]:
    """For the text of each line that was edited, the rule that it was."""
    texts = [entry.text for entry in entries] + [rule.text for rule in gone]
    words = {text: set(re.findall(r"[a-z0-9]+|\w", text.lower())) for text in texts}
    pairs = []
    for entry in entries:
        for rule in gone:
            new, old = words[entry.text], words[rule.text]
            share = 2 * len(new & old) / (len(new) + len(old) or 1)
            if share >= _SAME_LINE:
                pairs.append((share, entry.text, rule))
    earlier: dict[str, Rule] = {}
    taken = set()
    for _, text, rule in sorted(pairs, key=lambda pair: -pair[0]):
        if text not in earlier and rule.id not in taken:
            earlier[text] = rule
            taken.add(rule.id)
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
