"""A small JSON object that changes in place, beside files that never do."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from scaleda.errors import ScaledaError
from scaleda.storage.location import Location

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class JsonFile(Generic[_Value]):
    """The file `name` in some folder, with values of one form. Writing it needs the lease."""

    name: str
    form: TypeAdapter[dict[str, _Value]]

    def read(self, folder: Location) -> dict[str, _Value]:
        """Its content, which is empty if there is no such file."""
        file = folder / self.name
        try:
            return self.form.validate_json(file.read()) if file.exists() else {}
        except ValidationError as error:
            raise ScaledaError(
                f"{file} is damaged: {error.errors()[0]['msg']}. Restore it, or delete it and "
                "repeat the commands that wrote it."
            ) from None

    def write(self, folder: Location, content: dict[str, _Value]) -> None:
        """Replace its content."""
        (folder / self.name).write(self.form.dump_json(content, indent=1))

    def update(self, folder: Location, values: dict[str, _Value]) -> None:
        """Add to its content."""
        self.write(folder, self.read(folder) | values)
