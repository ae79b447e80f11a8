"""Why a network drew its mask: Grad-CAM, attention and uncertainty, as maps on the scan."""
