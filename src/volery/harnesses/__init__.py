"""What runs one attempt at a child."""
