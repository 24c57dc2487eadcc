"""From sources to a dataset."""
