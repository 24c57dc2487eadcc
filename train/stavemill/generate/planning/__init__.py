"""Making a piece's plan, for a run with lanes: from what was asked for, the user's own music, and sketches."""
