"""From the files on a disk to checked scans: finding, reading and aligning cases. Needs no torch."""
