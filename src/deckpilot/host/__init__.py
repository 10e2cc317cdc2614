"""The computer's side of the drone: links, flashing, flight, recording and logs."""
