"""One request by a reviewer: what they may reach, what they sent, and the ways to answer."""

import base64
import math
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from reflexion_graph.memory import Playbook, Rule
from reflexion_graph.memory.records import timestamp
from reflexion_graph.serve.page.entries import Entry, queue_entries
from reflexion_graph.serve.page.rendering import cookie, html, link, set_cookie
from reflexion_graph.serve.page.seen import Seen, version
from reflexion_graph.serve.page.session import Form, reviewer
from reflexion_graph.serve.service import Service

_RULE_ID = re.compile(r"\b[0-9a-f]{8,}\b")


class Notice(BaseModel):
    """What the next page says about the last action. It holds no rule's text, to fit in a cookie."""

    text: str
    batch: str
    namespaces: list[str]
    """Those that it changed."""
    began: str


@dataclass(frozen=True)
class Page:
    items: Sequence[Any]
    number: int
    last: int
    total: int


class Visit:
    def __init__(self, request: Request, form: Form) -> None:
        self.reviewer = reviewer(request)
        self.request = request
        self.form = form
        self.service: Service = request.app.state.service
        self.memory: Playbook = self.service.memory
        self.batch = f"page-{secrets.token_hex(6)}"
        """All that one request changes is one batch, which Undo takes back."""
        self._began = timestamp()

    def field(self, name: str) -> str:
        """A field of the form, or else of the address."""
        value = self.form.get(name, self.request.query_params.get(name, ""))
        return str(value).replace("\r\n", "\n").strip()

    def author(self, namespace: str) -> dict[str, Any]:
        """The keywords of every call that changes a rule."""
        return {"namespace": self.layers(namespace), "by": self.reviewer.name, "batch": self.batch}

    @cached_property
    def namespaces(self) -> list[str]:
        """Those that the reviewer reaches, with the one that the memory learns into first."""
        known = self.reviewer.namespaces or [*self._own_layers, *self.memory.namespaces()]
        return sorted(set(known or ["default"]), key=lambda name: ((name,) != self._own_layers[-1:], name))

    @property
    def chosen(self) -> list[str]:
        """The namespace that a filter names, or else all."""
        return [self.namespace] if self.field("namespace") else self.namespaces

    @property
    def namespace(self) -> str:
        return self.layers(self.field("namespace") or self.namespaces[0])[-1]

    def layers(self, namespace: str) -> tuple[str, ...]:
        """`namespace`, after those that the memory reads beneath it. Every call to the memory asks here."""
        if not self.reviewer.reaches(namespace):
            raise HTTPException(403, "Your token does not open that rulebook.")
        own = self._own_layers
        beneath = own[: own.index(namespace)] if namespace in own else ()
        return (*filter(self.reviewer.reaches, beneath), namespace)

    @cached_property
    def _own_layers(self) -> tuple[str, ...]:
        return () if self.memory.namespace is None else self.memory.layers()

    def find(self, namespace: str, *ids: str, counts: bool = False) -> list[Rule]:
        """Those of these rules that still exist, in `namespace` or else beneath it."""
        found: dict[str, Rule] = {}
        for name in reversed(self.layers(namespace)):
            if missing := [rule_id for rule_id in ids if rule_id not in found]:
                found |= {rule.id: rule for rule in self.memory.get(*missing, namespace=name, counts=counts)}
        return list(found.values())

    def changed_since(self, seen: Seen, rule: Rule) -> Rule | None:
        """`rule`, or one that it would replace, if that is no longer as the reviewer saw it."""
        if version(rule) != seen.version:
            return rule
        replaced = self.find(rule.namespace, *rule.replaces) if seen.replaced else []
        return next((old for old in replaced if version(old) not in seen.replaced), None)

    def flag(self, rule: Rule) -> str:
        """Why a rule is flagged, with the wording of each other rule in place of its id."""
        flag = rule.flag or ""
        for other in self.find(rule.namespace, *_RULE_ID.findall(flag)):
            flag = flag.replace(other.id, f"\u201c{other.text}\u201d")
        return flag

    def rule(self, namespace: str, rule_id: str, counts: bool = False) -> Rule:
        for rule in self.find(namespace, rule_id, counts=counts):
            return rule
        raise HTTPException(404, "This rule is not here. It may have been erased.")

    @cached_property
    def _to_review(self) -> list[Rule]:
        # Counts read every run's record, which is too dear for a number in the menu of other screens.
        counts = self.request.url.path == link(self.request, "/")
        rules = []
        for name in self.namespaces:
            rules += self.memory.rules("pending", namespace=name, counts=False, sources=False)
            rules += self.memory.rules(flagged=True, namespace=name, counts=counts, sources=False)
        return rules

    @cached_property
    def queue(self) -> list[Entry]:
        return queue_entries(self._to_review)

    @cached_property
    def questions(self) -> list[Rule]:
        asked = [each for name in self.namespaces for each in self.memory.questions(namespace=name)]
        return sorted(asked, key=lambda question: -question.repeats)

    def page_of(self, items: Sequence[Any], size: int) -> Page:
        last = max(math.ceil(len(items) / size), 1)
        asked = self.field("page")
        number = min(max(int(asked), 1), last) if asked.isdecimal() else 1
        return Page(items[(number - 1) * size : number * size], number, last, len(items))

    def show(self, template: str, status: int = 200, **context: Any) -> Response:
        notice = self._notice()
        # The rules that the last action put into use against others.
        conflicts = [
            rule for rule in self._to_review if notice and rule.conflicts and rule.reviewed >= notice.began
        ]
        response = html(
            self.request, template, status, visit=self, notice=notice, conflicts=conflicts, **context
        )
        if notice:
            set_cookie(self.request, response, "notice")
        return response

    @property
    def here(self) -> str:
        """The value of a form's `back` field."""
        path = self.request.url.path.removeprefix(link(self.request, ""))
        if self.request.method != "GET":
            return self.back
        return f"{path}?{self.request.url.query}".removesuffix("?")

    @property
    def back(self) -> str:
        asked = self.field("back")
        return asked if re.match("/[a-z?]", asked) else "/"  # A browser takes "//host" for another site.

    def done(self, text: str, changed: Iterable[str] = ()) -> Response:
        """Go back and say `text`. `changed` names namespaces."""
        notice = Notice(text=text, batch=self.batch, namespaces=sorted(changed), began=self._began)
        response = RedirectResponse(link(self.request, self.back), 303)
        packed = base64.urlsafe_b64encode(notice.model_dump_json().encode()).decode()
        set_cookie(self.request, response, "notice", packed, seconds=60)
        return response

    def _notice(self) -> Notice | None:
        try:
            return Notice.model_validate_json(base64.urlsafe_b64decode(cookie(self.request, "notice")))
        except ValueError:
            return None


Visitor = Annotated[Visit, Depends()]
