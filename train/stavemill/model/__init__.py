"""The transformer and its stored runs: all that sampling needs of training."""
