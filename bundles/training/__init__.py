"""From labelled cases to a run: the cache, crops, optimiser, trainer and run folder."""
