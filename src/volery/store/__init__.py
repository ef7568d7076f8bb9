"""SQLite: one database a swarm, and a small shared one. All SQL lives here."""
