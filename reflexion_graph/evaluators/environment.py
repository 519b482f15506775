"""Judging an episode by what its environment said."""

from dataclasses import dataclass

from reflexion_graph.core.attempt import Attempt, Verdict
from reflexion_graph.tools.environments import EPISODE


@dataclass(frozen=True)
class EnvironmentReward:
    """Passes an episode of `environment_actor` that was won, and ranks the others by their reward.

    An episode that was stopped fails with the reason: one action with one result more than three times in a
    row, or too many actions.
    """

    def __call__(self, attempt: Attempt) -> Verdict:
        episode = attempt.messages[-1].response_metadata.get(EPISODE) if attempt.messages else None
        if episode is None:
            raise ValueError("EnvironmentReward found no episode. Use it with actor=environment_actor(...).")
        reward = episode["reward"]
        details = {"reward": reward, "actions": len(episode["actions"]), "stuck": bool(episode["stuck"])}
        if episode["won"]:
            return Verdict(True, details=details, evidence="environment")
        feedback = episode["stuck"] or "The episode ended, and you had not won."
        if reward:
            feedback += f" Your total reward was {reward:g}."
        # Rewards have no common scale, so only their order is kept. A penalty ranks with no reward.
        score = reward / (1 + reward) if reward > 0 else 0.0
        return Verdict(False, score, feedback, details, evidence="environment")
