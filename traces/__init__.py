"""Trace formats, and the way from spans to a fitted application."""
