"""Finding and reading inputs, measuring what they cover, and making corpora smaller."""
