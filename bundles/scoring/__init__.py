"""A mask against a reference, by the rules of BraTS 2023, and statistics over cases."""
