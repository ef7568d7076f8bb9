"""The one owner of spawning, completion and waiting."""
