"""A chat model, opened on first use."""

import asyncio
import threading
from collections.abc import Sequence
from typing import Any

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig

from reflexion_graph.core.messages import sendable
from reflexion_graph.models.inspection import name_of, prepared
from reflexion_graph.models.providers import open_named
from reflexion_graph.models.retries import with_retries
from reflexion_graph.runtime.calls import Calls

Chat = Runnable[LanguageModelInput, AIMessage]
ModelLike = str | Chat


class Model:
    """A chat model, or the name of one. Making one is cheap and never blocks."""

    def __init__(self, model: ModelLike) -> None:
        if not isinstance(model, str | Runnable):
            raise TypeError(f"A model must be a LangChain chat model or a name, not {type(model).__name__}.")
        self.name = model.strip() if isinstance(model, str) else name_of(model)
        self._given = None if isinstance(model, str) else model
        # One per event loop, since an SDK's connections work only on the loop that made them.
        self._opened: dict[asyncio.AbstractEventLoop | None, Chat] = {}
        self._opening = threading.Lock()

    async def open(self, calls: Calls) -> Chat:
        """The chat model, `prepared`. Call it through `with_retries`, and do not keep it."""
        if self._given is not None:
            return prepared(self._given)
        loop = _running_loop()
        return prepared(self._opened.get(loop) or await calls.run(lambda: self._open_for(loop)))

    async def ask(
        self,
        messages: Sequence[BaseMessage],
        calls: Calls,
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> AIMessage:
        """One reply. A failure that outlasts its retries is raised as a `ModelError`."""
        chat = await self.open(calls)
        sent = list(map(sendable, messages))
        return await with_retries(lambda: calls.invoke(chat, sent, config, **kwargs), chat, calls)

    def _open_for(self, loop: asyncio.AbstractEventLoop | None) -> Chat:
        with self._opening:
            if loop not in self._opened:
                live = {key: chat for key, chat in self._opened.items() if not (key and key.is_closed())}
                self._opened = {**live, loop: open_named(self.name)}
            return self._opened[loop]


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
