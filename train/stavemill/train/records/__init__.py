"""What training keeps in a run's folder: claiming it, creating it, checkpoints, metrics and comparing them."""
