"""The paper's search and lookup, over any collection of titled pages."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated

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


@dataclass(frozen=True)
class Reader:
    """Keeps no state: lookup finds its place in the agent's own messages.

    Its functions may block, and raise `ToolException` for a failure that the model should see.
    """

    collection: str
    page: Callable[[str], Page | None]
    similar: Callable[[str], Sequence[str]]
    """Gives the titles that best match a query, best first."""

    @cached_property
    def tools(self) -> tuple[BaseTool, BaseTool]:
        tool = partial(StructuredTool.from_function, handle_tool_error=True, metadata={"readOnlyHint": True})
        about_search = (
            f"Open the page with this title in {self.collection}, and read how it starts. "
            "If there is none, get the titles of similar pages."
        )
        about_lookup = "Read the next sentence that holds this keyword in the page that was last opened."
        return tool(self.search, description=about_search), tool(self.lookup, description=about_lookup)

    def search(self, title: Annotated[str, "The title of a page, or a few words about it."]) -> str:
        title = _checked(title, "title")
        page = self.page(title)
        if page and not page.ambiguous:
            opening = " ".join(page.sentences[:_OPENING_SENTENCES]) or "This page is empty."
            return shorten(f"{page.title}: {opening}", _MAX_OPENING)
        problem = f'"{title}" may mean several things.' if page else f'Could not find "{title}".'
        similar = [f'"{other}"' for other in self.similar(title) if not page or other != page.title]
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
        page = self.page(_checked(title, "title"))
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
