"""The pilot's first controller, in portable C: it follows a person."""
