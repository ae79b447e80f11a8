"""What people look at: the report, training curves, and comparisons of models."""
