"""Decisions: a folder of ALFWorld games."""

import hashlib
from pathlib import Path

from reflexion_graph.actors.environment import environment_actor
from reflexion_graph.bench.tasks.task import Task
from reflexion_graph.evaluators.environment import EnvironmentReward
from reflexion_graph.tools.alfworld import GAME_SUFFIX, AlfWorld, require_alfworld


def is_games(path: Path) -> bool:
    return path.is_dir() or path.suffix == GAME_SUFFIX


def read(path: Path, limit: int | None) -> list[Task]:
    games = sorted(path.rglob(f"*{GAME_SUFFIX}"))[:limit] if path.is_dir() else [path]
    if not games:
        raise ValueError(f"{path} is a folder with no ALFWorld games (*{GAME_SUFFIX}). Give a file of tasks.")
    tasks = [_task(game, game.relative_to(path).as_posix() if path.is_dir() else game.name) for game in games]
    require_alfworld()
    return tasks


def _task(game: Path, name: str) -> Task:
    return Task(
        id=name.removesuffix(f"/game{GAME_SUFFIX}"),
        family="ALFWorld",
        given={"task": AlfWorld(game).goal()},
        actor=lambda chat: environment_actor(chat, lambda _: AlfWorld(game)),
        evaluator=lambda chat, critic: EnvironmentReward(),
        hidden=hashlib.sha256(game.read_bytes()).hexdigest(),
        notes=["A game is solved when it says that it was won."],
    )
