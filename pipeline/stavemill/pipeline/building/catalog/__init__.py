"""Giving each score its status, work and split, and recording them."""
