"""What pays for model calls, and how fast it may be drawn on."""
