"""What the simulator is held against."""
