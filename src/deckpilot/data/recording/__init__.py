"""Recordings from the deck's camera, and their labels from motion capture."""

from deckpilot.data.recording.folder import Recording, RecordingWriter, check_unused
from deckpilot.data.recording.rows import TIME, whole_rows

__all__ = ["TIME", "Recording", "RecordingWriter", "check_unused", "whole_rows"]
