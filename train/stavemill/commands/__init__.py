"""The `train` command, which alone knows training, sampling, evaluation and the studio."""
