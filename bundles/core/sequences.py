"""The four MRI sequences."""

SEQUENCES = ("T1c", "T1", "T2", "FLAIR")
"""In the order of the networks' input channels."""
CONTRAST = "T1c"  # the one sequence that shows enhancing tumour
PLAIN = "T1"  # the same contrast, before the agent is given
