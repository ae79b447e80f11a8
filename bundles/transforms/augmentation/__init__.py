"""What training crops go through, so that weights from a few hospitals hold at others.

MONAI has some of these, but its versions see only the crop, would keep a CPU waiting, and paint over the background.
A crop is {"image", "label", "brain", "survey", "donor", "needed", "sequences", "regions"}, as `bundles.TumourCrops`
describes. The steps change it in place.
"""
