"""A large store, without the wait for its children."""

import os
import shutil
import sqlite3
from contextlib import closing


def multiply(swarm, total):
    """Copies the folder of a finished swarm as s1, s2 and so on, until there are `total`."""
    renamed = "CAST(json_set(CAST(record AS TEXT), '$.id', ?) AS BLOB)"
    for number in range(1, total):
        copy = shutil.copytree(swarm, swarm.with_name(f"s{number}"))
        listing = copy / "listing.json"
        listing.write_text(listing.read_text().replace(f'"{swarm.name}"', f'"{copy.name}"'))
        with closing(sqlite3.connect(copy / "swarm.db", isolation_level=None)) as database:
            database.execute(f"UPDATE swarm SET record = {renamed}", [copy.name])
    os.sync()  # or the disk is still busy with them while the clock runs
