"""The handlers of the shipped scenarios `retwis`, `travel` and `pipeline`."""
