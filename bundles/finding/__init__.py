"""From a folder or a table to cases. It reads names and headers, and no voxels."""
