"""The BraTS 2023 scores, and the table of them. Needs no torch, apart from the handler."""
