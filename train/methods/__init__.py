"""One short file for each way to search for a policy."""
