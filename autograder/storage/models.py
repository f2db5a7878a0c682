"""The base class of every model that is stored as JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import Self


class StoredModel(BaseModel):
    """A model whose JSON keys are a stored format.

    An unknown key is an error, so a renamed field cannot load its default unnoticed. To rename a
    field, annotate it with `create_alias` and its stored key.
    """

    model_config = ConfigDict(extra="forbid", validate_by_name=True, serialize_by_alias=True)

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Copy the model. Unlike pydantic, raise `TypeError` for an unknown key in `update`."""
        if unknown_names := (update or {}).keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no fields {sorted(unknown_names)}.")
        return super().model_copy(update=update, deep=deep)


def create_alias(stored_key: str) -> Any:
    """Return the annotation that stores a field under `stored_key`."""
    return Field(alias=stored_key)
