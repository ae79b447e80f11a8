"""MONAI transforms from a case to the network's input, and from its output back to the input's grid."""
