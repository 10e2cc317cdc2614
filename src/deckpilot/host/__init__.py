"""The computer's side of the drone: flashing and the settings that go with it."""
