"""Tables, intervals, curves and pages."""
