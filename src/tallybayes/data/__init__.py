"""Tables in memory: any frame or array becomes typed batches."""
