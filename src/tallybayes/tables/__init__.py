"""Any input becomes typed batches."""
