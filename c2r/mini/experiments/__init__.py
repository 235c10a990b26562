"""Runs of many stages at mini scale: Table 1, the study of controls, and what they share with the demo."""
