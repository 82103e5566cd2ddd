"""Atomic outputs, their manifests and format migrations."""

from clinical_topics.storage.atomic import (
    check_output_directory,
    create_restricted_directory,
    stage_directory,
    stage_file,
)
from clinical_topics.storage.manifest import hash_file, hash_json, read_manifest, write_manifest

__all__ = [
    "check_output_directory",
    "create_restricted_directory",
    "hash_file",
    "hash_json",
    "read_manifest",
    "stage_directory",
    "stage_file",
    "write_manifest",
]
