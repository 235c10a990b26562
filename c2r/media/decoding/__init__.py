"""From a file to upright RGB pictures with their times."""
