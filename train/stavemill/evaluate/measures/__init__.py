"""What is measured of a set of scores."""
