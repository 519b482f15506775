"""A chat model that runs in this process, through mistral.rs."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

from langchain_core.exceptions import (
    ContextOverflowError,
    ModelConnectionError,
    ModelError,
    ModelInvalidRequestError,
    ModelNotFoundError,
)
from langchain_core.language_models import LangSmithParams
from langchain_core.language_models.chat_models import (
    BaseChatModel,
    agenerate_from_stream,
    generate_from_stream,
)
from langchain_core.messages import AIMessageChunk, BaseMessage, convert_to_openai_messages
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from pydantic import Field

from reflexion_graph.core.text import encodable
from reflexion_graph.models.errors import one_line

_FILES = ["*.json", "*.jinja", "*.safetensors", "tokenizer.model"]
_loading = threading.Lock()


class LocalChat(BaseChatModel):
    """Takes `stop`, `temperature` and `max_tokens` at each call."""

    model_name: str
    runner: Any = Field(exclude=True, repr=False)
    temperature: float = 0.7
    max_tokens: int = 1024
    """A default limit, since a small model may never stop by itself."""

    @property
    def _llm_type(self) -> str:
        return "mistralrs"

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return {**super()._get_ls_params(stop, **kwargs), "ls_provider": "local"}

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> NoReturn:
        raise ModelInvalidRequestError(
            f"{self.model_name} cannot call tools or give a structured response. For tools, use "
            "actor=text_react(model, tools), from reflexion_graph.actors; or use a hosted model."
        )

    # Always streamed, so that Ctrl-C and cancellation are noticed at the next token.
    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return generate_from_stream(self._stream(*args, **kwargs))

    async def _agenerate(self, *args: Any, **kwargs: Any) -> ChatResult:
        return await agenerate_from_stream(self._astream(*args, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        from mistralrs import ChatCompletionRequest

        if kwargs.get("tools"):
            self.bind_tools(kwargs["tools"])
        request = ChatCompletionRequest(
            messages=[self._turn(message) for message in messages],
            model="default",
            stream=True,
            stop_seqs=stop or None,
            temperature=kwargs.get("temperature", self.temperature),
            max_tokens=kwargs.get("max_tokens", self.max_tokens),
        )
        try:
            for part in self.runner.send_chat_completion_request(request):
                yield ChatGenerationChunk(message=self._chunk(part))
        except ValueError as error:
            if "sequence length is greater" in str(error):
                raise ContextOverflowError(
                    f"The prompt is too long for {self.model_name}, which takes "
                    f"{self.runner.max_sequence_length():,} tokens. Shorten it, or use a longer context."
                ) from error
            raise ModelError(one_line(f"{self.model_name} failed: {error}")) from error

    def _turn(self, message: BaseMessage) -> dict[str, str]:
        if any(block["type"] not in ("text", "reasoning") for block in message.content_blocks):
            raise ModelInvalidRequestError(
                f"{self.model_name} reads only text, not images, files or tool calls. Use a hosted model."
            )
        role = convert_to_openai_messages([message])[0]["role"]
        return {"role": role, "content": encodable(message.text)}

    def _chunk(self, part: Any) -> AIMessageChunk:
        choice = part.choices[0]
        chunk = AIMessageChunk(content=choice.delta.content or "")
        if choice.finish_reason:
            chunk.response_metadata = {"finish_reason": choice.finish_reason, "model_name": self.model_name}
        if usage := part.usage:
            chunk.usage_metadata = {
                "input_tokens": usage.prompt_tokens,
                "output_tokens": usage.completion_tokens,
                "total_tokens": usage.total_tokens,
            }
        return chunk


def open_local(source: str) -> LocalChat:
    """Load a hub id or a folder of safetensors weights, once per process."""
    os.environ.setdefault("RUST_LOG", "error")
    try:
        import mistralrs  # noqa: F401  Checked first, so that a missing extra wastes no download.
    except ImportError as error:
        raise ModelError(f"local:{source} needs the `local` extra: pip install mistralrs") from error
    with _loading:
        folder = Path(source).expanduser()
        runner = _runner(folder.resolve() if folder.is_dir() else _download(source))
    return LocalChat(model_name=f"local:{source}", runner=runner)


@cache
def _download(hub_id: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError

    try:
        # Progress is shown for a real download only.
        with suppress(LocalEntryNotFoundError):
            folder = Path(snapshot_download(hub_id, allow_patterns=_FILES, local_files_only=True))
            if _holds_a_model(folder):
                return folder
        return Path(snapshot_download(hub_id, allow_patterns=_FILES))
    except LocalEntryNotFoundError as error:
        raise ModelConnectionError(
            f"local:{hub_id} is not downloaded, and Hugging Face did not serve it. "
            "Check the name and the network, or give a folder that holds the model."
        ) from error
    except (HFValidationError, HfHubHTTPError) as error:
        raise ModelNotFoundError(
            f"local:{hub_id} is neither a folder nor a model that Hugging Face lets you download. "
            "Check the name, and set HF_TOKEN if the model is gated."
        ) from error


@cache
def _runner(folder: Path) -> Any:
    from mistralrs import ModelDType, Runner, Which

    if not _holds_a_model(folder):
        raise ModelNotFoundError(
            f"{folder} does not hold config.json and safetensors weights. "
            "Give a model in that form, or serve this one and set OPENAI_BASE_URL."
        )
    which: Any = Which.Plain(model_id=str(folder), dtype=ModelDType.F32)
    return Runner(which=which, in_situ_quant="Q8_0")  # On a CPU, 8-bit weights are several times as fast.


def _holds_a_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(folder.glob("*.safetensors"))
