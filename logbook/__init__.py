"""Boki's shared log and its libraries. No clock, no I/O: the world is passed in."""
