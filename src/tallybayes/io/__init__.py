"""Files: reading each format as typed batches, and writing results safely."""
