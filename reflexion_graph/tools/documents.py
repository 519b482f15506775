"""Search and lookup over the user's own documents."""

import difflib
import re
import sqlite3
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

from langchain_core.documents import Document
from langchain_core.tools import BaseTool

from reflexion_graph.core.text import encodable
from reflexion_graph.tools.search import SUGGESTIONS, Page, Reader


def document_tools(documents: Mapping[str, str] | Iterable[Document]) -> list[BaseTool]:
    """`search` and `lookup` over a mapping of title to text, or over LangChain documents.

    A document's title is its `title` metadata, or else its `source`. Chunks that share one make one page.
    """
    texts = dict(documents) if isinstance(documents, Mapping) else _by_title(documents)
    if not texts:
        raise ValueError("There are no documents to search.")
    for title, text in texts.items():
        if not (isinstance(title, str) and isinstance(text, str)):
            raise TypeError(f"Titles and texts must be strings, but {title!r} holds {type(text).__name__}.")
    pages = _Documents(texts)
    return list(Reader("the documents", pages.page, pages.similar).tools)


def _by_title(documents: Iterable[Document]) -> dict[str, str]:
    chunks = defaultdict(list)
    for number, document in enumerate(documents, 1):
        if not isinstance(document, Document):
            raise TypeError(f"Give a mapping of title to text, or Documents, not {type(document).__name__}.")
        title = document.metadata.get("title") or document.metadata.get("source") or f"Document {number}"
        chunks[str(title)].append(document.page_content)
    return {title: "\n".join(parts) for title, parts in chunks.items()}


class _Documents:
    def __init__(self, texts: Mapping[str, str]) -> None:
        self._pages = {title: Page(title, text) for title, text in texts.items()}
        self._loosely = {_loose(title): page for title, page in self._pages.items()}
        self._searching = threading.Lock()

    def page(self, title: str) -> Page | None:
        return self._pages.get(title) or self._loosely.get(_loose(title))

    def similar(self, query: str) -> list[str]:
        titles = list(self._pages)
        # Each word is quoted, so that none is read as query syntax.
        any_word = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)) or '""'
        with self._searching:
            rows = self._index.execute(
                "SELECT rowid FROM pages WHERE pages MATCH ? ORDER BY bm25(pages, 10.0, 1.0) LIMIT ?",
                (any_word, SUGGESTIONS),
            ).fetchall()
        if rows:
            return [titles[row] for (row,) in rows]
        misspelt = difflib.get_close_matches(_loose(query), self._loosely, SUGGESTIONS)
        return [self._loosely[title].title for title in misspelt]

    @cached_property
    def _index(self) -> sqlite3.Connection:
        index = sqlite3.connect(":memory:", check_same_thread=False)
        index.execute("CREATE VIRTUAL TABLE pages USING fts5(title, text, content='', tokenize='porter')")
        pages = enumerate(self._pages.values())
        rows = ((row, encodable(page.title), encodable(page.text)) for row, page in pages)
        index.executemany("INSERT INTO pages (rowid, title, text) VALUES (?, ?, ?)", rows)
        return index


def _loose(title: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", title).casefold().replace("_", " ").split()).strip("\"'")
