"""The output folder: one record for each case, with its mask and maps, and the tables that follow from them."""
