"""Reading code and tests out of tasks and replies, for `UnitTests`."""
