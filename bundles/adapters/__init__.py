"""All that is there for MONAI Label's or the zoo's sake."""
