"""From written bars to played notes, for every reader of notation."""
