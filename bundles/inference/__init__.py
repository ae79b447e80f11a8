"""From a scan to a mask: the sliding window, the ensemble and the evaluator."""
