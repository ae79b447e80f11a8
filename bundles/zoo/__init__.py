"""Bundles on their way to other people: archives, and the shipped weights."""
