"""What a channel is, and what it is called."""
