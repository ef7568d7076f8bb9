"""The three wire formats. Each turns a request into JSON and events into a reply, with no I/O."""
