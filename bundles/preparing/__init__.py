"""From a case to a checked scan on the working grid, with its brain mask."""
