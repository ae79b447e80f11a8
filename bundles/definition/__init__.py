"""What a bundle is: its settings, the one writer of its configs and metadata, and its weights."""
