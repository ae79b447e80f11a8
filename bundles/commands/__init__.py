"""The commands of `python -m bundles`, one to a file. Each imports torch only if it needs it."""
