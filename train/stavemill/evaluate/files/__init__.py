"""A run as a tool, on files that are in no dataset: how surprising each is, and a vector for each."""
