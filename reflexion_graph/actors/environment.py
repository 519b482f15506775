"""An actor that plays a text environment until it wins, loses or is stuck."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig, ensure_config

from reflexion_graph.actors.chat import Actor
from reflexion_graph.actors.failure import OVERFLOWED
from reflexion_graph.actors.react_writer import dialogue, observed
from reflexion_graph.actors.watcher import stuck_feedback
from reflexion_graph.core.text import reply_text
from reflexion_graph.models import Model, ModelLike
from reflexion_graph.prompts.environment import ENVIRONMENT
from reflexion_graph.runtime.calls import Calls, Step
from reflexion_graph.tools.environments import EPISODE, Environment, Episode

_LABEL = re.compile(r"[>*#\s-]*+action(?: \d+)?\**:", re.IGNORECASE)
_DECORATION = " \t>*`"
_RETURNS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}


def environment_actor(
    model: ModelLike,
    environment: Callable[[str], Environment],
    *,
    max_actions: int = 30,
    seed: int = 0,
    prompt: str = ENVIRONMENT,
) -> Actor:
    """Let `model` play `environment(task_id)`, which is made, reset with `seed` and closed for each trial.

    The answer is the list of actions. Judge it with `EnvironmentReward`.
    """
    if not callable(environment):
        raise TypeError(
            "Give a function that makes the environment, such as `lambda task_id: MyGame()`, so that each "
            "trial has its own."
        )
    if max_actions < 1:
        raise ValueError(f"max_actions must be at least 1, not {max_actions}.")
    return Step("environment_actor", _Player(Model(model), environment, max_actions, seed, prompt).act)


@dataclass(frozen=True)
class _Player:
    model: Model
    environment: Callable[[str], Environment]
    max_actions: int
    seed: int
    prompt: str

    async def act(self, given: dict[str, Any], config: RunnableConfig | None, calls: Calls) -> dict[str, Any]:
        messages = convert_to_messages(given["messages"])
        task_id = ensure_config(config).get("metadata", {}).get("reflexion_task_id", "")
        world = await calls.run(partial(self.environment, task_id))
        try:
            episode = await self._play(world, messages, config, calls)
        finally:
            if close := getattr(world, "close", None):
                await calls.run(close)
        answer = AIMessage("\n".join(episode["actions"]), response_metadata={EPISODE: episode})
        return {"messages": [*messages, answer]}

    async def _play(
        self, world: Environment, messages: list[BaseMessage], config: RunnableConfig | None, calls: Calls
    ) -> Episode:
        """Play one episode, adding each reply and observation to `messages`."""
        observation, _ = _parts(await calls.run(partial(world.reset, seed=self.seed)), "reset")
        messages.append(observed(observation))
        episode = Episode(actions=[], reward=0.0, won=False, stuck=None)
        steps: list[tuple[str, str]] = []
        for _ in range(self.max_actions):
            try:
                reply = await self.model.ask(dialogue(self.prompt, messages), calls, config)
            except ContextOverflowError:
                if not steps:
                    raise  # The loop then tries again with shorter notes.
                return {**episode, "stuck": OVERFLOWED}
            action = action_in(reply_text(reply))
            result = await calls.run(partial(world.step, action))
            observation, reward, terminated, truncated, info = _parts(result, "step")
            messages += [reply, observed(observation)]
            steps.append((action, str(observation)))
            episode["actions"].append(action)
            episode["reward"] += float(reward)
            ended_well = terminated and float(reward) > 0
            episode["won"] = bool(info.get("won", info.get("is_success", ended_well)))
            if episode["won"] or terminated or truncated:
                return episode
            if stuck := stuck_feedback(steps):
                return {**episode, "stuck": stuck}
        return {**episode, "stuck": f"You used all {self.max_actions} actions without finishing."}


def action_in(reply: str) -> str:
    """The first line labelled `Action:`, since what follows it is imagined. Without one, the last line."""
    lines = [line for line in reply.splitlines() if line.strip(_DECORATION)]
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if label := _LABEL.match(line):
            return line[label.end() :].strip(_DECORATION) or following.strip(_DECORATION)
    return lines[-1].strip(_DECORATION) if lines else ""


def _parts(returned: object, method: str) -> tuple[Any, ...]:
    if not isinstance(returned, tuple) or len(returned) != len(_RETURNS[method]):
        raise TypeError(f"An environment's {method} must return ({', '.join(_RETURNS[method])}).")
    return returned
