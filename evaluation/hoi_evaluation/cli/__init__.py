"""The commands that this package adds to `hoi`. Each imports what it needs when it runs."""
