"""What the text formats share: separators and quotes, and chunks of whole rows."""
