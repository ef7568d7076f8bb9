"""What an agent or a script can call, and the policy over it."""
