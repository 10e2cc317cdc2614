"""What users choose between. It imports nothing heavy, since the command line starts with it."""

from enum import StrEnum


class View(StrEnum):
    """What a network sees of a picture."""

    WHOLE = "whole"  # all of it, resized
    MIDDLE = "middle"  # a crop at the camera's own scale


class Camera(StrEnum):
    """The sensor that a deck has."""

    GREY = "grey"
    COLOUR = "colour"
