"""Checking a reply or a tool call against the rules, by their patterns and by a model."""
