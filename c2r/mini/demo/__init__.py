"""The whole method at mini scale, from footage to a report."""
