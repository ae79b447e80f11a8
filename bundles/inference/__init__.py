"""Segmenting whole scans, and saving the masks."""
