"""What the rest speaks of: sequences, tissues, regions, grids, lesions and refusals. NumPy and SciPy only."""
