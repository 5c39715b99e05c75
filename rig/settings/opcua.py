"""An `[opcua.NAME]` table of rig.toml."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, StrictBool, ValidationInfo, model_validator

from rig.settings.fields import require_pattern
from rig.settings.links import AddressedPoint, LinkSettings, TextPoint, check_no_overlap


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """A relative path counts from the rig file's directory."""
    return Path((info.context or {}).get("directory", ""), path.expanduser()).absolute()


FilePath = Annotated[Path, AfterValidator(_resolve_path)]


class Node(TextPoint, AddressedPoint):
    TEXT_KEY = "node"
    node: Annotated[str, require_pattern(r"(nsu?=[^;]+;)?[isgb]=.+", 'a node id such as "ns=3;s=Drum.Load"')]

    @property
    def memory_cells(self) -> frozenset[object]:
        return frozenset({f"node {self.node}"})


class OpcUaSettings(LinkSettings):
    """The rig file is copied into every run's record, so it names where a secret is and never holds one."""

    TABLE = "opcua"

    endpoint: Annotated[str, require_pattern(r"opc\.tcp://[!-~]+", 'a URL such as "opc.tcp://plc:4840"')]
    user: str = ""
    password_env: str = ""  # The name of an environment variable.
    password_file: FilePath | None = None
    allow_plaintext_password: StrictBool = False
    user_certificate: FilePath | None = None
    user_private_key: FilePath | None = None
    certificate: FilePath | None = None  # Of this application, for a signed and encrypted channel.
    private_key: FilePath | None = None
    server_certificate: FilePath | None = None
    security_policy: Literal["Basic256Sha256", "Aes128Sha256RsaOaep", "Aes256Sha256RsaPss"] = "Basic256Sha256"
    read: dict[str, Node]
    write: dict[str, Node] = Field(default_factory=dict)

    @property
    def address(self) -> str:
        return self.endpoint

    @model_validator(mode="before")
    @classmethod
    def _refuse_secrets(cls, table: Any) -> Any:
        if isinstance(table, dict) and ("password" in table or "@" in str(table.get("endpoint"))):
            raise ValueError(
                "a password in the rig file would be copied into each run's record. Give user, and "
                "password_env (the name of an environment variable) or password_file."
            )
        return table

    @model_validator(mode="after")
    def _check_credentials(self) -> Self:
        if bool(self.password_env) + bool(self.password_file) != bool(self.user):
            raise ValueError("user needs one of password_env and password_file, and they need user.")
        if self.user and self.user_certificate:
            raise ValueError("give either user or user_certificate.")
        for keys in (
            ("user_certificate", "user_private_key"),
            ("certificate", "private_key", "server_certificate"),
        ):
            missing = [key for key in keys if not getattr(self, key)]
            if 0 < len(missing) < len(keys):
                raise ValueError(f"{missing[0]} is missing: {', '.join(keys)} are given together.")
        if "security_policy" in self.model_fields_set and not self.certificate:
            raise ValueError("security_policy needs certificate, private_key and server_certificate.")
        check_no_overlap(self.write)
        return self
