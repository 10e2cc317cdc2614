"""Writing results so that nothing is left half-written, and nothing of the user's is lost."""

from deckpilot.files.folders import (
    FolderKind,
    adding_to_folder,
    changed_files,
    check_folder,
    claim_folder,
    file_digest,
    has_record,
    kept_folder,
    own_files,
    replacing_folder,
    working_in,
)
from deckpilot.files.staging import replacing_file

__all__ = [
    "FolderKind",
    "adding_to_folder",
    "changed_files",
    "check_folder",
    "claim_folder",
    "file_digest",
    "has_record",
    "kept_folder",
    "own_files",
    "replacing_file",
    "replacing_folder",
    "working_in",
]
