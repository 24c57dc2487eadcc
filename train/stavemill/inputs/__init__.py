"""What a model reads: everything between a song's tokens and the model's tensors.

It belongs to the run, which stores its `InputSpec`, so no dataset depends on any of it.
"""
