"""What a config will cost, worked out offline from networks that have shapes but no weights."""
