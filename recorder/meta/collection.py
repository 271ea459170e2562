"""Who collected an episode, and on which robot."""

from typing import Any

from pydantic import model_validator

from recorder.meta.user_input import UserInput

# GR00T's names for three of the fields, as `data_collection_info` holds them.
_GROOT_NAMES = {
    "operator": "teleoperator_username",
    "support_operator": "support_operator_username",
    "controller_model_path": "wbc_model_path",
}


class CollectionInfo(UserInput):
    """Who collected an episode, and on which robot. The fields match the options of `recorder record`."""

    operator: str | None = None
    support_operator: str | None = None
    robot_id: str | None = None
    robot_type: str | None = None
    lower_body_policy: str | None = None
    controller_model_path: str | None = None
    extra: dict[str, str] = {}

    @model_validator(mode="before")
    @classmethod
    def _accept_groot_names(cls, typed: Any) -> Any:
        ours = {theirs: name for name, theirs in _GROOT_NAMES.items()}
        return {ours.get(key, key): value for key, value in typed.items()} if isinstance(typed, dict) else typed

    @classmethod
    def from_info(cls, given: dict[str, Any]) -> "CollectionInfo":
        """Reads any tool's `data_collection_info`. Unknown keys go into `extra`."""
        known = {*cls.model_fields, *_GROOT_NAMES.values()}
        others = {key: str(value) for key, value in given.items() if key not in known and value is not None}
        return cls(extra=others).updated(cls.model_validate({key: given[key] for key in given.keys() & known}))

    def updated(self, newer: "CollectionInfo") -> "CollectionInfo":
        return self.model_copy(update=newer.model_dump(exclude_none=True) | {"extra": self.extra | newer.extra})

    def for_info(self) -> dict[str, Any]:
        """The `data_collection_info` of `info.json`."""
        fields = self.model_dump(exclude=set() if self.extra else {"extra"})
        return {_GROOT_NAMES.get(name, name): value for name, value in fields.items()}
