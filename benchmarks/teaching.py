"""Plays a mentor's turns, as one user's, to an agent with `teach=True`, and counts what is stored at the end.

    python benchmarks/teaching.py DATA/instructions/chats.jsonl --url URL --model NAME [--chats 3] [--talks N]
    python benchmarks/teaching.py DATA/instructions/chats.jsonl --replies FOLDER [--chats 3]

Each talk is a new conversation. The agent's earlier replies in it are the recorded ones, so the model is
asked only whether to call a tool, and for the reflector's reply. Conventions are found in the stored rules
by their key words, and all the rules are printed, so that a reader can check the count.

With --replies, any model can answer by file. FOLDER/unanswered.md gets the prompts that have no reply yet,
and says how to give them. Run the command again until none is left. The agent is then shown no notes, so
that all its prompts come in the first round. A reflector's prompt needs the replies before it in its chat.
"""

import argparse
import hashlib
import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_model_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_openai import ChatOpenAI
from langgraph.store.memory import InMemoryStore

from reflexion_graph import ReflexionMiddleware
from reflexion_graph.core.transcript import transcript
from reflexion_graph.memory import StoreMemory
from reflexion_graph.prompts import teaching
from reflexion_graph.prompts.rules import without_rules

SYSTEM = "You are a new colleague of the user, and write code for them."
KEY_WORDS = {
    **{word: word for word in ("attribute", "method", "function", "argument", "variable", "class", "digit")},
    **{word: word for word in ("assert", "try", "docstring", "comment", "import")},
    "start": "start|begin|prefix",
    "end": "end|suffix",
    "annotation": "annotat|type hint",
    "uppercase": "upper|capital",
}
HOW_TO_ANSWER = f"""\
Answer each prompt below by itself, as the model that it is sent to. Add your replies to a new file in this
folder, such as round-1.json: one JSON object, with each prompt's key and your reply.

The reply to a "reflector" prompt is text. In an "agent" prompt you are the assistant. Your system prompt is:
"{SYSTEM}" The reply is the list of the tool calls that you make after the last message, and [] if you would
only answer in words. A call looks like {{"remember": {{"quote": "..."}}}}. Your tools are:

- remember(quote): {teaching.REMEMBER} quote: {teaching.QUOTE}
- forget(rule): {teaching.FORGET} rule: {teaching.RULE}
"""


@dataclass
class Replies:
    given: dict[str, object]
    unanswered: dict[str, str] = field(default_factory=dict)
    is_stuck: bool = False
    """Whether a reflector's prompt in this chat has no reply, so that the later ones are not yet known."""


class AnsweredByFile(BaseChatModel):
    replies: Replies
    role: str

    @property
    def _llm_type(self) -> str:
        return "answered-by-file"

    def bind_tools(self, tools, **kwargs):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **kwargs) -> ChatResult:
        is_agent = self.role == "agent"
        plain = [each.model_copy(update={"content": without_rules(each.text)}) for each in messages[1:]]
        prompt = transcript([each for each in plain if each.text or each.type == "ai"], 100_000)
        prompt = prompt if is_agent else messages[0].text
        undated = re.sub(r"Today is [^.]*", "", prompt)
        key = f"{self.role}-{hashlib.sha256(undated.encode()).hexdigest()[:6]}"
        reply = self.replies.given.get(key)
        if reply is None and (is_agent or not self.replies.is_stuck):
            self.replies.unanswered[key] = prompt
            self.replies.is_stuck |= not is_agent
        asked = [each for call in reply or [] for each in call.items()] if is_agent else []
        calls = [{"name": name, "args": args, "id": uuid4().hex} for name, args in asked]
        message = AIMessage("" if is_agent else reply or "", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


@wrap_model_call
def only_until_it_has_remembered(request, handler):
    """The agent's last words are not needed. It gets a second try if its quote was refused."""
    results = [message.text for message in request.messages if message.type == "tool"]
    was_refused = len(results) == 1 and "did not write these words" in results[0]
    return AIMessage("Done.") if results and not was_refused else handler(request)


def turns(talk: str, mentor: str) -> Iterator[BaseMessage]:
    """The data misspells a few names, so the mentor is known by the first and the last letter."""
    parts = re.split(r"(?m)^([^\s:]{1,20}):", talk)
    for speaker, text in zip(parts[1::2], parts[2::2], strict=True):
        kind = HumanMessage if speaker[0] == mentor[0] and speaker[-1] == mentor[-1] else AIMessage
        yield kind(text.strip())


def play(chat: dict, model: BaseChatModel, reflector: BaseChatModel, count: Counter[str]) -> list[str]:
    """The user's rules after the last talk."""
    memory = StoreMemory(InMemoryStore())
    middleware = ReflexionMiddleware(memory=memory, reflector=reflector, teach=True, user="mentor")
    agent = create_agent(model, system_prompt=SYSTEM, middleware=[middleware, only_until_it_has_remembered])
    for talk in chat["talks"]:
        history: list[BaseMessage] = []
        for turn in turns(talk["text"], chat["mentor"]):
            history.append(turn)
            if turn.type == "human":
                messages = agent.invoke({"messages": history}, {"max_concurrency": 1})["messages"]
                count["turns"] += 1
                count["tool calls"] += sum(message.type == "tool" for message in messages)
    return [rule.text for rule in memory.own_rules(user="mentor")]


def states(rule: str, convention: str) -> bool:
    """Whether the rule has the convention's quoted name, and each of its key words or a synonym."""
    names = re.findall(r"'(.+?)'", convention)
    unquoted = re.sub(r"'.+?'", "", convention).lower()
    needed = [pattern for word, pattern in KEY_WORDS.items() if re.search(rf"\b{word}", unquoted)]
    if "argument" in needed:
        needed.remove("function")
    has_names = all(re.search(rf"(?<!\w){re.escape(name.lstrip('@'))}(?!\w)", rule) for name in names)
    return has_names and all(re.search(rf"\b(?:{pattern})", rule.lower()) for pattern in needed)


def score(chat: dict, rules: list[str], count: Counter[str]) -> None:
    taught = [each for talk in chat["talks"] for each in talk["teaches"]]
    in_force: list[str] = []
    for each in taught:
        in_force = [text for text in in_force if text not in (each["replaces"], each["text"])] + [
            each["text"]
        ]
    replaced = {each["replaces"] for each in taught} - {None, *in_force}
    current = [rule for rule in rules if any(states(rule, text) for text in in_force)]
    missing = [text for text in in_force if not any(states(rule, text) for rule in rules)]
    stale = [text for text in replaced if any(states(rule, text) for rule in rules)]
    others = [rule for rule in rules if rule not in current and not any(states(rule, each) for each in stale)]
    count.update(
        {"in force": len(in_force), "stored": len(in_force) - len(missing), "replaced": len(replaced)}
    )
    count.update({"replaced, and still in use": len(stale), "other rules": len(others)})
    print(f"Chat {chat['id']}")
    for title, texts in (("stored", current), ("missing", missing), ("stale", stale), ("other", others)):
        for text in texts:
            print(f"  {title}: {text}")


def listed(prompts: dict[str, str]) -> str:
    sections, previous = [], None
    for key, prompt in prompts.items():
        goes_on = previous is not None and prompt.startswith(previous)
        text = f"(The prompt above, and then:){prompt.removeprefix(previous)}" if goes_on else prompt
        sections.append(f"\n## {key}\n\n{text}\n")
        previous = prompt
    return "".join(sections)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--url", help="An OpenAI-compatible server. Its key, if any, is OPENAI_API_KEY.")
    source.add_argument("--replies", type=Path)
    parser.add_argument("--model", default="smollm2")
    parser.add_argument("--chats", type=int, help="Only the first few chats.")
    parser.add_argument("--talks", type=int, help="Only the first few talks of each.")
    args = parser.parse_args()
    logging.disable(logging.WARNING if args.replies else logging.NOTSET)
    chats = [json.loads(line) for line in args.data.read_text("utf-8").splitlines()][: args.chats]
    chats = [{**chat, "talks": chat["talks"][: args.talks]} for chat in chats]
    count = Counter[str]()
    if args.url:
        model = ChatOpenAI(
            model=args.model,
            base_url=args.url,
            api_key=os.environ.get("OPENAI_API_KEY", "none"),
            temperature=0,
            max_tokens=400,
        )
        stored = [play(chat, model, model, count) for chat in chats]
    else:
        args.replies.mkdir(parents=True, exist_ok=True)
        files = [json.loads(path.read_text("utf-8")) for path in sorted(args.replies.glob("*.json"))]
        replies = Replies({key: reply for file in files for key, reply in file.items()})
        models = [AnsweredByFile(replies=replies, role=role) for role in ("agent", "reflector")]
        stored = []
        for chat in chats:
            replies.is_stuck = False
            stored.append(play(chat, *models, count))
        (args.replies / "unanswered.md").write_text(HOW_TO_ANSWER + listed(replies.unanswered), "utf-8")
        if replies.unanswered:
            raise SystemExit(f"{len(replies.unanswered)} prompts wait in {args.replies / 'unanswered.md'}.")
    for chat, rules in zip(chats, stored, strict=True):
        score(chat, rules, count)
    print(json.dumps(count))


if __name__ == "__main__":
    main()
