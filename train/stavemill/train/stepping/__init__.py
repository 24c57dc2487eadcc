"""One step of training, on any device."""
