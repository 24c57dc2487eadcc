"""Reading and encoding scores, and reusing what earlier builds made."""
