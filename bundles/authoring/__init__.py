"""Maintainers' tools: the shipped configs, the model cards and the release of weights."""
