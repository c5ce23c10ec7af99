"""From a run's record to its verdict. Nothing here changes the record."""
