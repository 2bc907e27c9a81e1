"""What travels between a worker node and the home node."""

from pydantic import Field

from clawline_shared.contracts.core import Blob, Commit, Id, Record, Scope


class Parcel(Record):
    """Its contents are objects in the store, named `<id>/bundle` and `<id>/<sha256>`."""

    id: Id
    scope: Scope
    repository: Id
    # What the bundle brings. With none there is no bundle.
    commits: list[Commit] = []
    # Where a shallow mirror's history ends.
    shallow: list[Commit] = []
    blobs: list[Blob] = []
    # The run's artifact root, by path. Each is among `blobs`.
    files: dict[str, Blob] = {}


class Wanted(Record):
    parcel: Parcel = Field(description="As it should come, but for any hash that is no commit")
    haves: list[Commit]
