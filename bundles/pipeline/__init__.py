"""Where the engines meet the results: the handlers that write them, and the Python call."""
