"""Saves memory where a check holds a model for each episode, since most of their fields are equal."""

from __future__ import annotations

from typing import TypeVar

from pydantic import BaseModel

Model = TypeVar("Model", bound=BaseModel)


def sharing_with(before: Model | None, model: Model) -> Model:
    """Gives `model` the very objects of `before` where they are equal. Do not change those in place afterwards."""
    if before is not None:
        fields, earlier = vars(model), vars(before)
        fields.update({name: earlier[name] for name, value in fields.items() if value == earlier[name]})
        if model.__pydantic_fields_set__ == before.__pydantic_fields_set__:
            model.__pydantic_fields_set__ = before.__pydantic_fields_set__
    return model
