"""Training on tumour-centred crops, into a run folder that is itself a bundle."""
