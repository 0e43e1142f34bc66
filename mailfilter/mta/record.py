"""What `connect` has displaced, kept beside the settings so that `disconnect` can put it back."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path

from mailfilter.errors import UserError
from mailfilter.mta.wiring import Displaced

FORMAT = 1


@dataclass(frozen=True)
class Record:
    displaced: Displaced = field(default_factory=Displaced)
    # The settings that it changed, by key, as they were written before and after.
    earlier_settings: dict[str, str] = field(default_factory=dict)
    our_settings: dict[str, str] = field(default_factory=dict)
    group: str | None = None  # that the service's user joined, to read Postfix's key
    format: int = FORMAT

    @classmethod
    def read(cls, settings_file: Path) -> "Record":
        path = path_beside(settings_file)
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] > FORMAT:
                raise UserError(f"{path} was written by a newer mailfilter; upgrade this one")
            return cls(**fields | {"displaced": Displaced(**fields["displaced"])})
        except FileNotFoundError:
            return cls()
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged; take it from backups/, or delete it") from None

    def text(self) -> str:
        return json.dumps(dataclasses.asdict(self), indent=1) + "\n"


def path_beside(settings_file: Path) -> Path:
    return settings_file.with_suffix(".connected.json")
