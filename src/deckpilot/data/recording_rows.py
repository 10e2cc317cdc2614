from deckpilot.data.recording import TIME, whole_rows

__all__ = ["TIME", "whole_rows"]
