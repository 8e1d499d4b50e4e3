"""What is studied, and what comes out."""
