"""The operating system: folders, locks, processes, confinement and git."""
