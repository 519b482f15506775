"""Turning rows into tasks that are ready to run. Each family of tasks has a file."""
