"""The sizes, in characters, past which the loop refuses or shortens text."""

TASK = 400_000
"""A longer task is refused before any model is called."""

ANSWER = 400_000
"""A longer answer fails its trial unjudged."""

FEEDBACK = 8_000
"""Longer feedback keeps its two ends."""

INSTRUCTIONS = 16_000
"""A longer system prompt reaches the reflector with its middle left out."""
