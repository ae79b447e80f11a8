"""What a mask says of one visit, and how a patient's visits differ. docs/measuring.md gives the methods."""
