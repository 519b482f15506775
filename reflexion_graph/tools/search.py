"""The paper's search and lookup, over any collection of titled pages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Protocol

from langchain_core.messages import AIMessage, BaseMessage, ToolCall
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import ToolRuntime

from reflexion_graph.core.text import encodable, shorten

SUGGESTIONS = 5
MAX_QUERY = 255
_OPENING_SENTENCES = 5
_MAX_OPENING = 2_000
_MAX_SENTENCE = 1_000
# Not after an initial or a title, as in "J. Smith" and "Dr. Smith".
_SENTENCE_END = re.compile(
    r"\n|(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|No|vs)\.) +(?=[^a-z ])|(?<=\u3002)"
)


@dataclass(frozen=True)
class Page:
    title: str
    text: str
    ambiguous: bool = False
    """Whether it only lists the pages that the title may mean."""

    @cached_property
    def sentences(self) -> list[str]:
        return [sentence.strip() for sentence in _SENTENCE_END.split(self.text) if sentence.strip()]


class Pages(Protocol):
    """A method may block, and raises `ToolException` for a failure that the model should see."""

    def page(self, title: str) -> Page | None: ...

    def similar(self, query: str) -> Sequence[str]:
        """The titles that best match `query`, best first."""


def search_tools(pages: Pages, collection: str) -> list[BaseTool]:
    """`search` and `lookup`. They keep no state: lookup finds its place in the agent's own messages."""
    return _Reader(pages, collection).tools


class _Reader:
    def __init__(self, pages: Pages, collection: str) -> None:
        self._pages = pages
        search = StructuredTool.from_function(
            self.search,
            description=f"Open the page with this title in {collection}, and read how it starts. "
            "If there is none, get the titles of similar pages.",
            handle_tool_error=True,
            metadata={"readOnlyHint": True},
        )
        lookup = StructuredTool.from_function(
            self.lookup,
            description="Read the next sentence that holds this keyword in the page that was last opened.",
            handle_tool_error=True,
            metadata={"readOnlyHint": True},
        )
        self.tools: list[BaseTool] = [search, lookup]

    def search(self, title: Annotated[str, "The title of a page, or a few words about it."]) -> str:
        title = _checked(title, "title")
        page = self._pages.page(title)
        if page and not page.ambiguous:
            opening = " ".join(page.sentences[:_OPENING_SENTENCES]) or "This page is empty."
            return shorten(f"{page.title}: {opening}", _MAX_OPENING)
        problem = f'"{title}" may mean several things.' if page else f'Could not find "{title}".'
        similar = [f'"{other}"' for other in self._pages.similar(title) if not page or other != page.title]
        if not similar:
            return f"{problem} Try other words."
        return f"{problem} Search for one of these: {', '.join(similar[:SUGGESTIONS])}"

    def lookup(
        self,
        keyword: Annotated[str, "A word or phrase to find in the page."],
        title: Annotated[str | None, "The page to look in, if not the one that was last opened."] = None,
        *,
        runtime: ToolRuntime = None,  # type: ignore[assignment]  # Only a bare ToolRuntime is injected.
    ) -> str:
        keyword = _checked(keyword, "keyword")
        page, earlier = self._place(_calls_before(runtime), keyword, title)
        if page is None:
            raise ToolException(f"No page is open. Find one with {self.tools[0].name} first.")
        found = [sentence for sentence in page.sentences if keyword.casefold() in sentence.casefold()]
        if earlier >= len(found):
            return f'No {"more " if found else ""}results for "{keyword}" in {page.title}.'
        return f"(Result {earlier + 1} of {len(found)}) {_around(keyword, found[earlier])}"

    def _place(self, calls: Sequence[ToolCall], keyword: str, title: str | None) -> tuple[Page | None, int]:
        """The open page, and how often `keyword` has been looked up since it was opened."""
        # The names are read on each call, since a user with two sets of these tools renames one.
        search, lookup = self.tools
        earlier = 0
        for call in reversed(calls):
            args = call["args"]
            if call["name"] == search.name and not title and (page := self._opened(args.get("title"))):
                return page, earlier
            if call["name"] == lookup.name and (args.get("title") or None) == (title or None):
                earlier += str(args.get("keyword")).strip().casefold() == keyword.casefold()
        return self._opened(title), earlier

    def _opened(self, title: object) -> Page | None:
        if not (isinstance(title, str) and 0 < len(title.strip()) <= MAX_QUERY):
            return None
        page = self._pages.page(_checked(title, "title"))
        return page if page and not page.ambiguous else None


def _checked(text: str, name: str) -> str:
    if not 0 < len(text.strip()) <= MAX_QUERY:
        raise ToolException(f"Give a {name} of 1 to {MAX_QUERY} characters.")
    return encodable(text.strip())


def _calls_before(runtime: ToolRuntime | None) -> list[ToolCall]:
    if runtime is None:
        return []
    state = runtime.state
    messages: Sequence[BaseMessage] = (
        state.get("messages", ()) if isinstance(state, dict) else getattr(state, "messages", state)
    )
    calls = [call for message in messages if isinstance(message, AIMessage) for call in message.tool_calls]
    # The last with this id, since some servers give every call the same one.
    places = [index for index, call in enumerate(calls) if call["id"] == runtime.tool_call_id]
    return calls[: places[-1]] if places else calls


def _around(keyword: str, sentence: str) -> str:
    if len(sentence) <= _MAX_SENTENCE:
        return sentence
    start = max(sentence.casefold().find(keyword.casefold()) - _MAX_SENTENCE // 2, 0)
    return f"...{sentence[start : start + _MAX_SENTENCE]}..."
