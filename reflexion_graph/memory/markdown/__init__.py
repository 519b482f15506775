"""Rules as Markdown: reading a handbook, and writing our section of a file such as `AGENTS.md`."""
